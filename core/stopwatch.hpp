#pragma once

#include <chrono>
#include <utility>

namespace ringfuse {

/// Measures wall-clock time since its construction.
class Stopwatch {
 public:
  double seconds() const { return between(start_, Clock::now()); }

  /// The seconds since the last lap.
  double lap() {
    const Clock::time_point now = Clock::now();
    return between(std::exchange(lap_start_, now), now);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double between(Clock::time_point from, Clock::time_point to) {
    return std::chrono::duration<double>(to - from).count();
  }

  Clock::time_point start_ = Clock::now();
  Clock::time_point lap_start_ = start_;
};

}  // namespace ringfuse
