#pragma once

#include <deque>
#include <map>
#include <string>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/run/launcher.hpp>

namespace ringfuse::launch::supervisor {

/// Finds out, in the background, on which hosts the launcher can start a program.
class Probes {
 public:
  /// The launcher outlives it.
  explicit Probes(const Launcher& launcher) : launcher_(launcher) {}

  /// Does nothing if that host is being probed already.
  void add(const std::string& host);

  bool is_busy() const { return !waiting_.empty() || !running_.empty(); }

  /// Returns the hosts whose probes have just ended, or have run for `seconds`, and whether each has answered.
  std::map<std::string, bool> poll(double seconds);

  /// Forgets all probes, whose processes are about to be killed.
  void cancel();

 private:
  const Launcher& launcher_;
  std::deque<std::string> waiting_;
  std::map<std::string, std::pair<Child, Stopwatch>> running_;
};

}  // namespace ringfuse::launch::supervisor
