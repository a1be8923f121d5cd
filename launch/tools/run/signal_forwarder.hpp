#pragma once

#include <optional>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/run/attempt.hpp>

namespace ringfuse::launch::supervisor {

/// Passes the signals that this process receives on to one start's ranks.
class SignalForwarder {
 public:
  /// The attempt outlives it.
  SignalForwarder(Attempt& attempt, double grace_period);

  /// Call it after each poll of the attempt.
  void forward();

 private:
  Attempt& attempt_;
  double grace_period_;
  int usr2_count_;
  int suspensions_;
  bool has_warned_ = false;
  std::optional<Stopwatch> since_term_;
};

}  // namespace ringfuse::launch::supervisor
