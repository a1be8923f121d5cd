#pragma once

#include <algorithm>
#include <chrono>
#include <future>

#include <ringfuse/core/stopwatch.hpp>

namespace ringfuse {

/// Times a wait, leaving out the time for which the job was suspended, as by `scontrol suspend` or Ctrl-Z. The gap
/// between two readings counts as at most a twentieth of the timeout, so read it more often than that.
class WaitTimer {
 public:
  explicit WaitTimer(double timeout) : max_gap_(timeout / 20) {}

  double seconds() { return seconds_ += std::min(stopwatch_.lap(), max_gap_); }

 private:
  Stopwatch stopwatch_;
  double max_gap_;
  double seconds_ = 0;
};

/// Returns whether the future became ready within the timeout, in seconds on a WaitTimer.
inline bool wait_until_ready(const std::future<void>& future, double timeout) {
  const std::chrono::duration<double> pause(timeout / 40);
  for (WaitTimer timer(timeout); future.wait_for(pause) != std::future_status::ready;) {
    if (timer.seconds() >= timeout) return false;
  }
  return true;
}

}  // namespace ringfuse
