#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/comm/watchdog/stall_detector.hpp>
#include <ringfuse/comm/watchdog/ticker.hpp>

namespace ringfuse::comm {

/// Enforces a deadline on every storage call of this process, on any thread. A call cannot be cancelled, so the process
/// has to exit. Times are in seconds.
class StorageWatch {
 public:
  struct Options {
    double timeout = 0;  ///< 0 for none.

    /// The time until the job's limit. After that, a hanging call gets only as long as a failing one is retried.
    std::optional<double> time_limit{};

    /// Storage often hangs on all ranks at once, so all but the first wait this much longer, and do not warn.
    double delay = 0;

    std::function<void(std::string_view warning)> warn;
    std::function<void(std::string_view error)> end;  ///< The process exits with status 1 if this does not end it.
    StallWarnings warnings{};
  };

  explicit StorageWatch(Options options);

 private:
  std::optional<double> tick(double elapsed);

  Options options_;
  double running_ = 0;
  double awake_ = 0;  ///< The time since the job was last suspended.
  bool has_warned_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace ringfuse::comm
