#pragma once

#include <cmath>
#include <cstdint>

namespace ringfuse::launch {

/// A summary of a run's finite losses, to detect divergence. Each is NaN until there is a loss.
struct LossHistory {
  double first = NAN;
  double peak = NAN;
  double recent = NAN;  ///< The median of the last few losses.
  double lowest = NAN;  ///< The lowest such median.

  /// The latest step whose loss was near the lowest. Checkpoints before this step are healthy. One of this very step
  /// may not be: an update that ruins the weights shows only in the next step's loss.
  std::int64_t healthy_until = 0;

  /// `chance_loss` is the loss of guessing; 0 if unknown.
  void add(std::int64_t step, double loss, double median, double chance_loss);

  /// Whether the run, at this step, has given back most of its improvement.
  bool has_regressed(std::int64_t step) const;
};

}  // namespace ringfuse::launch
