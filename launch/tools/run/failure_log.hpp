#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/tools/run/failure.hpp>

namespace ringfuse::launch::supervisor {

/// Prints a line on standard error, after "ringfuse run: ".
void say(std::string_view message);

/// The failures of a job, and what each has cost. Times are in seconds since `run` began.
class FailureLog {
 public:
  /// `kept_time` is that of the latest checkpoint, or else of the start's first step. `step` is 0 without a checkpoint.
  void add(const Failure& failure, int ranks, std::int64_t step, double kept_time, double failure_time);

  /// The ranks are training again, which ends the cost of the latest failure.
  void end_restart(double time);

  std::size_t size() const { return entries_.size(); }

  /// As in "rank 2 on node7 was killed by SIGKILL; 3.1 s of work since the checkpoint of step 80 is lost".
  std::string describe_latest() const;

  /// The totals, and then a line for each host that has failed.
  std::vector<std::string> summarize(double now) const;

  /// With the latest `most` failures. The status is unset while the job runs.
  std::string to_json(double now, int restarts, std::optional<int> status, std::size_t most = SIZE_MAX) const;

 private:
  struct Entry {
    Failure failure;
    std::string date;
    int ranks = 0;
    std::int64_t step = 0;
    double time = 0;
    double lost_seconds = 0;
    std::optional<double> restart_seconds{};
  };

  double lost_seconds() const;
  double restart_seconds(double now) const;

  std::vector<Entry> entries_;
};

}  // namespace ringfuse::launch::supervisor
