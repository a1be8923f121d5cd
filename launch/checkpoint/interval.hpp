#pragma once

#include <cstdint>

// The time between checkpoints that wastes least, on saves and on lost work together. All times are in seconds.

namespace ringfuse::launch {

struct SaveTimes {
  double waiting = 0;  ///< For which a save holds training up.
  double writing = 0;  ///< For which it runs, in the background or not.
};

/// The expected time between failures, after `failures` in `seconds`. Until the first, it is a day, or an hour for a
/// job that is prepared to restart, plus the time that has gone well.
double estimate_failure_interval(std::int64_t failures, double seconds, bool restarts);

/// Young's sqrt(2 C M) for the cost C of a save and the time M between failures, with Daly's further terms for a C that
/// is not small. The disk is left idle for at least half of the time.
double optimal_checkpoint_interval(SaveTimes save, double failure_interval);

}  // namespace ringfuse::launch
