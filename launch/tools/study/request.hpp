#pragma once

#include <string>
#include <vector>

#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/registry.hpp>
#include <ringfuse/launch/tools/run/process.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {

/// The flags of `ringfuse scale`.
struct ScaleRequest {
  std::string out;
  std::vector<std::int64_t> ranks;  ///< Ascending. With --nodes, they are derived from it.
  std::int64_t ranks_per_node = 0;
  std::int64_t gpus_per_node = 0;
  std::vector<std::string> scalings{"weak", "strong"};
  std::vector<Setting> settings;
  std::int64_t repeats = 3;
  std::vector<GivenFlag> flags;    ///< Passed on to every run; sorted by name.
  std::int64_t default_batch = 0;  ///< The model's default global batch.
  std::vector<NetworkSpec> networks;
  ReportSettings report;

  Words command;  ///< Empty for a built-in model.
  comm::StudyRun steps;
  double timeout = 0;  ///< The seconds that a run may take; 0 for any.
  Words launcher;
  bool uses_slurm = false;
  Words sbatch;
  bool runs_side_by_side = false;
  bool skips_waiting = false;
  bool is_dry_run = false;
};

/// Throws InputError.
ScaleRequest parse_scale_request(const std::vector<std::string>& arguments, const Registry& registry);
std::string scale_help(const Registry& registry);

/// Whether the study chooses the batch, and not the command.
bool sets_batch(const ScaleRequest& request);

}  // namespace ringfuse::launch
