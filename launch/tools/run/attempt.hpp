#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/tools/run/connection.hpp>
#include <ringfuse/launch/tools/run/launcher.hpp>
#include <ringfuse/launch/tools/run/rank_monitor.hpp>
#include <ringfuse/launch/tools/run/terminal_input.hpp>

namespace ringfuse::launch::supervisor {

/// One start of the ranks: the launcher, and the connections to the agents. A RankMonitor judges what they say.
class Attempt {
 public:
  /// Starts the launcher. `self` is the command that runs this program's `run`. The references outlive it.
  Attempt(const Request& request, const Launcher& launcher, const Hosts& placement, const Words& self,
          Variables variables);

  RankMonitor& monitor() { return monitor_; }

  /// Waits up to a tenth of a second, and handles what has arrived.
  void poll();

  /// Sends the line to all agents. Those that connect later get it too, if it asks them to end.
  void order(const std::string& line);

  /// Once the monitor says that the ranks are over: lets the launcher end. It may leave processes to be killed.
  Outcome finish();

 private:
  void accept_agents();
  bool admit(const Message& hello, std::unique_ptr<Connection>& connection);
  void wait_for_launcher(double seconds);

  const Request& request_;
  const Launcher& launcher_;
  RankMonitor monitor_;
  std::string token_;
  std::optional<Listener> listener_;
  std::vector<std::unique_ptr<Connection>> agents_;  ///< By rank.
  std::vector<std::pair<std::unique_ptr<Connection>, Stopwatch>> strangers_;
  std::vector<std::string> orders_;
  TerminalInput input_;
  Stopwatch stopwatch_;
  std::optional<Child> process_;
  bool has_ordered_kill_ = false;
};

/// So many random hexadecimal digits.
std::string random_digits(int count);

}  // namespace ringfuse::launch::supervisor
