#pragma once

#include <optional>
#include <string>

#include <ringfuse/launch/tools/run/hosts.hpp>
#include <ringfuse/launch/tools/run/process.hpp>

namespace ringfuse::launch::supervisor {

/// What the command line and the surrounding SLURM job ask for. Times are in seconds.
struct Request {
  Words command;
  Words launcher;

  int ranks = 0;
  int min_ranks = 0;
  int max_ranks = 0;
  bool has_auto_min_ranks = false;  ///< Half of `ranks`, once the command has said that it resumes on any number.

  Hosts hosts;                   ///< None if there is a discovery script.
  bool is_on_this_host = false;  ///< No hosts were named, and there is no SLURM job.
  std::string slurm_job;
  std::string discovery_script;
  int default_slots = 1;
  std::optional<double> host_cooldown;
  double wait_for_hosts = 0;

  int max_restarts = 100;
  int max_failures = 3;
  double heartbeat_timeout = 15;
  double start_timeout = 120;
  double grace_period = 120;
  int port = 0;

  std::string summary_path;
  std::string commit_folder;
};

/// Returns nothing if the arguments ask for help. Throws InputError.
std::optional<Request> parse_request(const Words& arguments);

std::string run_help();

}  // namespace ringfuse::launch::supervisor
