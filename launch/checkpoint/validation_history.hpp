#pragma once

#include <cmath>
#include <cstdint>

namespace ringfuse::launch {

/// What a run remembers of its validations, to know the best and when to stop early. A step is 0 if there is none.
struct ValidationHistory {
  std::int64_t latest_step = 0;
  std::int64_t best_step = 0;
  double best_loss = NAN;
  std::int64_t since_best = 0;  ///< The validations after the best one.

  /// The run's last step, once it is reached. Its checkpoint precedes its validation, which a longer run must repeat.
  std::int64_t final_step = 0;

  /// Returns whether the loss is the lowest so far. One that is not finite never is.
  bool add(std::int64_t step, double loss) {
    latest_step = step;
    ++since_best;
    if (!std::isfinite(loss) || loss >= best_loss) return false;
    *this = {step, step, loss, 0};
    return true;
  }
};

}  // namespace ringfuse::launch
