#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include <ringfuse/comm/watchdog/io_monitor.hpp>
#include <ringfuse/comm/watchdog/stall_detector.hpp>
#include <ringfuse/comm/watchdog/ticker.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

/// Runs a StallDetector on its own thread, and ends a stalled job with a message that names the cause. The thread never
/// waits for another rank, an engine or a device.
class Watchdog {
 public:
  struct Options {
    double timeout = 0;  ///< In seconds; the same on all ranks.

    // Both are called on the watchdog's thread, on one rank. If `end` does not end the job, it is called on the other
    // ranks too, with an empty message.
    std::function<void(std::string_view warning)> warn;
    std::function<void(std::string_view error, int culprit)> end;

    StallWarnings warnings{};  ///< The same on all ranks.
  };

  /// Collective. The rank counts as computing while the calling thread uses the CPU, and as doing I/O while any thread
  /// does. `world` must outlive the watchdog.
  Watchdog(World& world, Options options);

  /// Stops, and tells the neighbours to expect no more heartbeats. Otherwise they report this rank, as after a crash.
  void leave();

 private:
  std::optional<double> tick(double elapsed);
  StallDetector::Result beat(double elapsed);
  bool is_computing(double elapsed, const Activity::Snapshot& activity);

  World& world_;
  Options options_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Mailbox> mailbox_;
  StallDetector detector_;
  IoMonitor io_monitor_;
  std::vector<Message> outgoing_;
  std::vector<Message> incoming_;
  double since_beat_ = 0;
  clockid_t cpu_clock_{};
  double cpu_time_ = 0;
  bool was_blocked_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace ringfuse::comm
