#include <array>
#include <atomic>
#include <csignal>

#include <poll.h>

#include <ringfuse/launch/tools/run/signals.hpp>

namespace ringfuse::launch::supervisor {
namespace {

// A signal handler can reach nothing but globals.
std::array<std::atomic<int>, NSIG> signal_counts{};

void count_signal(int number) { ++signal_counts[number]; }

}  // namespace

void count_signals(std::initializer_list<int> numbers) {
  for (const int number : numbers) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN && (number == SIGHUP || number == SIGINT || number == SIGQUIT)) continue;
    action.sa_handler = count_signal;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, nullptr);
  }
}

int times_received(int number) { return signal_counts.at(number); }

int terminating_signal() {
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) {
    if (times_received(number) > 0) return number;
  }
  return 0;
}

bool is_asked_to_stop() { return terminating_signal() != 0 || times_received(SIGUSR1) > 0; }

void pause_for(double seconds) { poll(nullptr, 0, static_cast<int>(1000 * seconds)); }

}  // namespace ringfuse::launch::supervisor
