#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/config/checkpoint_config.hpp>

// A job stops early, with a checkpoint, on a signal to any one rank or ahead of its time limit.

namespace ringfuse::launch {

/// Call before MPI starts. From then on USR1, TERM and a first INT are requests to stop. Until a StopRequests is made
/// there is nothing to lose, so TERM and INT end the process at once.
void catch_stop_signals();

/// Call once the job has failed or finished. A signal then cannot turn its status into 75, or advise running it again.
void set_final_status(int status);

/// How long before a time limit a job stops: a reserve for a file system or a launcher that is slow that day, two saves
/// since one may be under way, and the three steps that the request takes to reach all ranks.
double stopping_margin(double whole_limit, double step_seconds, double save_seconds);

/// Unset without a limit. Throws InputError for a SLURM_JOB_END_TIME that is not a time.
std::optional<double> seconds_until_time_limit(const CheckpointConfig& options);

/// Watches for signals and the time limit during training.
class StopRequests {
 public:
  /// Throws InputError for a SLURM_JOB_END_TIME that is not a time.
  explicit StopRequests(const CheckpointConfig& options);

  /// The time that was left at construction; unset without a limit.
  std::optional<double> seconds_available() const { return seconds_available_; }

  /// Whether this rank wants the job to stop. Once true, it stays so.
  bool should_stop(double step_seconds, double save_seconds);

  /// Collective. As in "on SIGUSR1 to rank 3 on node7".
  std::string cause(comm::World& world) const;

 private:
  Stopwatch stopwatch_;
  std::optional<double> seconds_available_;
  bool is_out_of_time_ = false;
};

}  // namespace ringfuse::launch
