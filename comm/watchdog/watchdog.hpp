#pragma once

#include <ctime>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include <ringfuse/comm/watchdog/file_watch.hpp>
#include <ringfuse/comm/watchdog/stall_detector.hpp>
#include <ringfuse/comm/watchdog/ticker.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

/// Ends a job that stands still, and says why. Its thread never waits for another rank, an engine or a device.
class Watchdog {
 public:
  struct Options {
    double timeout = 0;  ///< In seconds; the same on all ranks.

    // Both are called on the watchdog's thread, and on one rank. If `end` does not end the job there, it is called on
    // the others too, with no text.
    std::function<void(std::string_view warning)> warn;
    std::function<void(std::string_view verdict)> end;

    StallWarnings warnings{};  ///< The same on all ranks.
  };

  /// Collective. The rank counts as computing while the calling thread does, and as saving while the files of
  /// any thread move. The world outlives it.
  Watchdog(World& world, Options options);
  /// Stops, and tells the neighbours not to miss this rank. Without this they will, as they should if it has failed.
  void leave();

 private:
  std::optional<double> tick(double elapsed);
  StallDetector::Findings beat(double elapsed);
  bool is_computing(double elapsed, const Activity::Snapshot& activity);

  World& world_;
  Options options_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Mailbox> mailbox_;
  StallDetector detector_;
  FileWatch files_;
  std::vector<Message> outgoing_;
  std::vector<Message> incoming_;
  double since_beat_ = 0;
  clockid_t cpu_clock_{};
  double cpu_time_ = 0;
  bool was_blocked_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace ringfuse::comm
