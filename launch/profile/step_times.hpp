#pragma once

#include <cstdint>
#include <vector>

namespace ringfuse::launch {

/// The speed of a run's steps, in memory that does not grow with the run.
class StepTimes {
 public:
  /// A `whole` step is one with a full batch.
  void add(double seconds, std::int64_t samples, bool whole);

  /// From the median whole step after warm-up; in a run too short to have one, from its last step.
  double median_samples_per_s() const;

  /// Averages in which the last twenty steps or so count most, for showing progress.
  double recent_samples_per_s() const { return recent_seconds_ > 0 ? recent_samples_ / recent_seconds_ : 0; }
  double recent_seconds_per_step() const { return recent_seconds_; }

 private:
  std::int64_t steps_ = 0;
  double last_rate_ = 0;
  double recent_seconds_ = 0;
  double recent_samples_ = 0;

  /// Every `stride_`-th whole step. When the list is full, every other entry goes and the stride doubles.
  std::vector<double> rates_;
  std::int64_t whole_steps_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace ringfuse::launch
