#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <limits>
#include <thread>

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/parse_value.hpp>
#include <ringfuse/launch/output/restarts.hpp>
#include <ringfuse/launch/train/stop_signals.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::array stop_signals{SIGUSR1, SIGTERM, SIGINT};

// A signal handler can reach nothing but globals.
std::atomic<int> caught_signal = 0;
std::atomic<bool> is_training = false;
std::atomic<bool> is_first_rank = false;
std::atomic<int> final_status = -1;
std::atomic<pid_t> open_mpi_daemon = -1;

void on_stop_signal(int number, siginfo_t* origin, void* /*context*/) {
  int none = 0;
  caught_signal.compare_exchange_strong(none, number);
  if (number == SIGUSR1 || is_training) return;
  if (final_status >= 0) _exit(final_status);
  // Open MPI sends TERM when another rank has failed, too. It reports the cause and chooses the job's status.
  if (origin->si_pid == open_mpi_daemon) _exit(128 + number);
  constexpr std::string_view message = "stopped by a signal before any step; run the same command again\n";
  [[maybe_unused]] const bool best_effort = is_first_rank && write(STDOUT_FILENO, message.data(), message.size()) > 0;
  _exit(status_stopped);
}

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : stop_signals) sigaddset(&signals, number);
  pthread_sigmask(how, &signals, nullptr);
}

/// oneDNN's AVX2 GEMM, which some of its convolutions use, moves the stack pointer into a heap buffer, which a handler
/// on that thread would corrupt. So the signals are blocked on this thread and all that it starts, and an idle thread
/// receives them.
void leave_signals_to_an_idle_thread() {
  std::thread([] {
    mask_stop_signals(SIG_UNBLOCK);
    while (true) pause();
  }).detach();
  mask_stop_signals(SIG_BLOCK);
  pthread_atfork(nullptr, nullptr, [] { mask_stop_signals(SIG_UNBLOCK); });
}

/// The mpirun or daemon that started this rank, or -1. It gives each rank a process group, whose leader may be a
/// wrapper.
pid_t find_open_mpi_daemon() {
  if (std::getenv("OMPI_COMM_WORLD_RANK") == nullptr) return -1;
  std::ifstream status(fmt::format("/proc/{}/status", getpgrp()));
  pid_t parent = 0;
  for (std::string word; status >> word;) {
    if (word == "PPid:" && status >> parent) return parent;
  }
  return getppid();
}

std::optional<double> seconds_until_slurm_ends_job() {
  const char* text = std::getenv("SLURM_JOB_END_TIME");
  if (text == nullptr || *text == '\0') return std::nullopt;
  try {
    const std::int64_t left = parse_integer(text, 0, std::numeric_limits<std::int64_t>::max()) - std::time(nullptr);
    // A time that has passed is from an earlier job, or a limit that was raised since.
    return left > 0 ? std::optional(static_cast<double>(left)) : std::nullopt;
  } catch (const InputError&) {
    throw InputError(fmt::format("SLURM_JOB_END_TIME is '{}', not seconds since 1970. Set it so, or unset it", text));
  }
}

}  // namespace

void catch_stop_signals() {
  is_first_rank = comm::mpi::launcher_rank().value_or(0) == 0;
  open_mpi_daemon = find_open_mpi_daemon();
  for (const int number : stop_signals) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGINT && action.sa_handler == SIG_IGN) continue;  // As in a shell's background job.
    action.sa_sigaction = on_stop_signal;
    action.sa_flags = static_cast<int>(SA_SIGINFO | SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
    sigaction(number, &action, nullptr);
  }
  leave_signals_to_an_idle_thread();
  if (is_first_rank) comm::record_event("resumable", 1);
}

void set_final_status(int status) { final_status = status; }

double stopping_margin(double whole_limit, double step_seconds, double save_seconds) {
  const double reserve = std::min(60.0, whole_limit / 10);
  return reserve + 2 * save_seconds + 3 * step_seconds;
}

std::optional<double> seconds_until_time_limit(const CheckpointConfig& options) {
  if (!options.time_limit) return seconds_until_slurm_ends_job();
  return *options.time_limit - seconds_since_launch() - failures_so_far().value_or(FailuresSoFar()).seconds;
}

StopRequests::StopRequests(const CheckpointConfig& options) {
  if (options.is_off) return;
  is_training = true;
  seconds_available_ = seconds_until_time_limit(options);
}

bool StopRequests::should_stop(double step_seconds, double save_seconds) {
  if (seconds_available_ && !is_out_of_time_) {
    const double margin = stopping_margin(*seconds_available_ + seconds_since_launch() - stopwatch_.seconds(),
                                          step_seconds, save_seconds);
    is_out_of_time_ = stopwatch_.seconds() + margin > *seconds_available_;
  }
  return is_out_of_time_ || caught_signal != 0;
}

std::string StopRequests::cause(comm::World& world) const {
  const std::vector<int> signals = world.all_gather(caught_signal.load());
  const auto first = std::ranges::find_if(signals, [](int number) { return number != 0; });
  if (first == signals.end()) return "ahead of the time limit";
  return fmt::format("on SIG{} to {}",
                     *first == SIGUSR1   ? "USR1"
                     : *first == SIGTERM ? "TERM"
                                         : "INT",
                     world.name_of(static_cast<int>(first - signals.begin())));
}

}  // namespace ringfuse::launch
