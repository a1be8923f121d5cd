#pragma once

#include <cstdint>
#include <vector>

namespace ringfuse::launch {

/// Tracks a run's throughput, in memory that does not grow with the run.
class StepTimes {
 public:
  void add(double seconds, std::int64_t samples, bool is_full_batch);

  /// The median over the full batches after warm-up. A run too short to have one gives its mean rate.
  double median_samples_per_s() const;

  /// Moving averages over about twenty steps, for showing progress.
  double recent_samples_per_s() const { return recent_seconds_ > 0 ? recent_samples_ / recent_seconds_ : 0; }
  double recent_seconds_per_step() const { return recent_seconds_; }

 private:
  std::int64_t steps_ = 0;
  double recent_seconds_ = 0;
  double recent_samples_ = 0;

  /// The rate of every `stride_`-th full batch. When the list is full, every other entry is dropped and the stride
  /// doubles.
  std::vector<double> rates_;
  std::int64_t full_steps_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace ringfuse::launch
