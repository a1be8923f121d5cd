#pragma once

#include <cmath>
#include <cstdint>

namespace ringfuse::launch {

/// Of a run's finite losses; NaN while there are none.
struct LossHistory {
  double first = NAN;
  double peak = NAN;
  double recent = NAN;  ///< The median of the last few.
  double lowest = NAN;  ///< Of those medians.

  /// The latest step whose loss was near the lowest. Training got there from each earlier checkpoint, so those are
  /// healthy. Nothing vouches for a later one: the update that ruins the weights shows only in the next loss.
  std::int64_t healthy_until = 0;

  /// `chance_loss` is that of guessing; 0 if unknown.
  void add(std::int64_t step, double loss, double median, double chance_loss);

  /// Whether the run, at this step, has lost most of what it had learnt.
  bool has_relapsed(std::int64_t step) const;
};

}  // namespace ringfuse::launch
