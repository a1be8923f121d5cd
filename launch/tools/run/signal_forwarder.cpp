#include <utility>

#include <fmt/format.h>

#include <ringfuse/launch/tools/run/failure_log.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>
#include <ringfuse/launch/tools/run/signal_forwarder.hpp>
#include <ringfuse/launch/tools/run/signals.hpp>

namespace ringfuse::launch::supervisor {

SignalForwarder::SignalForwarder(Attempt& attempt, double grace_period)
    : attempt_(attempt),
      grace_period_(grace_period),
      usr2_count_(times_received(SIGUSR2)),
      suspensions_(times_received(SIGTSTP)) {}

void SignalForwarder::forward() {
  for (; usr2_count_ < times_received(SIGUSR2); ++usr2_count_) attempt_.order("usr2");
  if (times_received(SIGTSTP) > suspensions_) {
    attempt_.order("pause");
    raise(SIGSTOP);
    attempt_.order("resume");
    suspensions_ = times_received(SIGTSTP);
  }
  if (times_received(SIGUSR1) > 0 && !std::exchange(has_warned_, true)) {
    attempt_.monitor().expect_stop();
    attempt_.order("usr1");
  }
  const int signal = terminating_signal();
  if (signal == 0) return;
  RankMonitor& monitor = attempt_.monitor();
  if (!since_term_) {
    since_term_.emplace();
    monitor.expect_stop();
    attempt_.order("term");
    if (signal == SIGINT)
      say(fmt::format("the ranks have {:g} s to save and stop. Press Ctrl-C again to end them now", grace_period_));
  }
  const bool is_urgent = times_received(SIGINT) > 1 || times_received(SIGQUIT) > 0 || !monitor.are_all_connected();
  if (is_urgent || since_term_->seconds() >= grace_period_)
    monitor.abandon({.cause = "the ranks were killed after " + signal_name(signal), .status = 128 + signal});
}

}  // namespace ringfuse::launch::supervisor
