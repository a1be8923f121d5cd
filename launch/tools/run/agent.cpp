#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/run/agent.hpp>
#include <ringfuse/launch/tools/run/connection.hpp>
#include <ringfuse/launch/tools/run/hosts.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>
#include <ringfuse/launch/tools/run/signals.hpp>
#include <ringfuse/launch/tools/run/stuck_connections.hpp>

namespace ringfuse::launch::supervisor {
namespace {

/// The time for a command's helpers, such as a `tee`, to end after it.
constexpr double helper_grace_seconds = 2;

/// Debuggers and scripts find a rank by these variables in /proc. They should find the command, and not its agent.
void hide_rank_variables() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", token_variable}) {
    if (char* value = std::getenv(name)) std::fill(value - std::strlen(name) - 1, value + std::strlen(value), '\0');
  }
}

/// Passes signals on to the processes that can use them. Each gets a signal once.
class SignalRelay {
 public:
  /// Nothing is sent to a process without a handler, which the signal would kill. So call this again and again, since
  /// a program that is still starting up may set one yet.
  void offer(int signal, pid_t parent = getpid()) {
    for (const pid_t process : children_of(parent)) {
      const bool is_handled = handles(process, signal);
      if (is_handled) send_once(process, signal);
      // A shell runs its trap only after its child has ended. Any other program looks after its own workers.
      if (!is_handled || is_shell(process)) offer(signal, process);
    }
  }

  /// Call this again and again too, for the programs of a wrapper that has ended. What a shell's trap starts is left
  /// alone, since it may be the save. If the agent has had the TERM itself, that trap may be running already.
  void terminate(const Processes& processes, bool may_be_trapped) {
    for (const pid_t process : processes) {
      if (!terminated_.insert(process).second) continue;
      const bool handles_term = handles(process, SIGTERM);
      const bool passes_through = is_shell(process) && !(handles_term && may_be_trapped);
      const Processes children = passes_through ? children_of(process) : Processes();
      send_once(process, !handles_term && handles(process, SIGUSR1) ? SIGUSR1 : SIGTERM);
      terminate(children, may_be_trapped);
    }
  }

 private:
  void send_once(pid_t process, int signal) {
    if (sent_.emplace(process, signal).second) kill(process, signal);
  }

  std::set<std::pair<pid_t, int>> sent_;
  std::set<pid_t> terminated_;
};

class Agent {
 public:
  Agent(Connection& run, double heartbeat_timeout) : run_(run), period_(std::min(heartbeat_timeout / 10, 1.5)) {
    // Sooner than `run` gives this host up, so that the old rank 0 is gone when a new one opens its files.
    run.close_if_unreachable_for(0.8 * heartbeat_timeout);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error(fmt::format("cannot make a pipe: {}", io::last_system_error()));
    record_ = std::make_unique<Connection>(ends[0]);
    record_path_ = fmt::format("/proc/{}/fd/{}", getpid(), ends[1]);
  }

  int supervise(const Words& command) {
    for (const std::string& address : addresses_of_this_host()) run_.send("address " + address);
    obey();
    start(command);
    while (!has_ended()) step(is_killing_ || status_ ? 0.01 : 0.1);
    forward_record();
    run_.send(fmt::format("exit {}", *status_));
    // A launcher kills all ranks, with a misleading message, when one ends without MPI_Finalize.
    while (*status_ != 0 && run_.is_open()) step(0.1);
    if (!run_.is_open()) comm::mpi::kill_daemon_after_abort();
    return 0;
  }

 private:
  void start(const Words& command) {
    status_ = 128 + SIGKILL;
    if (is_killing_) return;
    try {
      const Child::Options options{
          .variables = {{comm::job_record_variable, record_path_}, {token_variable, std::nullopt}},
          .signal_if_orphaned = SIGKILL};
      command_ = Child(command, options).id();
      status_.reset();
    } catch (const InputError& error) {
      run_.send("missing " + io::printable(error.what()));
      status_ = status_bad_input;
    }
    hide_rank_variables();
  }

  void step(double seconds) {
    wait_for_input({run_.is_open() ? run_.descriptor() : -1, record_->descriptor()}, seconds);
    forward_record();
    obey();
    if (times_received(SIGTERM) > 0 && !std::exchange(has_reported_term_, true)) run_.send("terminated");
    if (is_killing_) {
      kill_descendants();
    } else if (is_terminating_ || has_reported_term_) {
      relay_.terminate(children_of(getpid()), has_reported_term_);
    } else if (is_warned_ || times_received(SIGUSR1) > 0) {
      relay_.offer(SIGUSR1);
    }
    if (since_heartbeat_.seconds() >= period_) send_heartbeat();
  }

  void send_heartbeat() {
    since_heartbeat_ = {};
    const Processes processes = descendants_of(getpid());
    for (const auto& [address, seconds, has_worked] : stuck_connections_.find(processes))
      run_.send(fmt::format("{} {:.0f} {}", has_worked ? "unanswered" : "unconnected", 1000 * seconds, address));
    run_.send(std::ranges::any_of(processes, is_stopped) ? "stopped" : "alive");
  }

  void obey() {
    for (const Message& order : run_.receive()) {
      is_warned_ = is_warned_ || order.word == "usr1";
      is_terminating_ = is_terminating_ || order.word == "term";
      is_killing_ = is_killing_ || order.word == "kill";
      if (order.word == "usr2") SignalRelay().offer(SIGUSR2);
      if (order.word == "pause" || order.word == "resume") {
        for (const pid_t process : descendants_of(getpid())) kill(process, order.word == "pause" ? SIGSTOP : SIGCONT);
      }
      if (order.word == "kill") run_.send("killing");
    }
    is_killing_ = is_killing_ || !run_.is_open();
  }

  void forward_record() {
    for (const Message& event : record_->receive()) {
      if (io::is_among(event.word, {"resumable", "training", "step", "stopping", "retry", "stall", "abort"}))
        run_.send(fmt::format("{} {}", event.word, event.rest));
    }
  }

  /// A signal to all of a rank's processes ends a wrapper script at once, while the program that it started is saving.
  bool has_lost_only_a_wrapper() const {
    const bool has_had_term = is_terminating_ || times_received(SIGTERM) > 0;
    return (command_status_ == 128 + SIGTERM && has_had_term) ||
           (command_status_ == 128 + SIGUSR1 && times_received(SIGUSR1) > 0);
  }

  bool has_ended() {
    const bool is_alone = (status_ || is_killing_) && children_of(getpid()).empty();
    int wait_status = 0;
    for (pid_t ended = waitpid(-1, &wait_status, WNOHANG); ended > 0; ended = waitpid(-1, &wait_status, WNOHANG)) {
      if (ended == command_) {
        status_ = command_status_ = shell_status(wait_status);
        since_end_ = {};
      } else if (status_ != status_stopped && has_lost_only_a_wrapper() && shell_status(wait_status) != 0) {
        status_ = shell_status(wait_status);
      }
    }
    if (!status_ || is_alone) return status_.has_value();
    if (has_lost_only_a_wrapper()) return false;
    // The other ranks should not wait for the helpers of one that was killed. The agent's own signal may come late.
    const bool was_killed = *status_ > 128 && *status_ != 128 + SIGTERM && *status_ != 128 + SIGUSR1;
    is_killing_ = is_killing_ || was_killed || since_end_.seconds() > helper_grace_seconds;
    return false;
  }

  Connection& run_;
  double period_;
  std::unique_ptr<Connection> record_;
  std::string record_path_;
  SignalRelay relay_;
  StuckConnections stuck_connections_;
  pid_t command_ = -1;
  int command_status_ = 0;
  std::optional<int> status_;  ///< The rank's, once the command has ended.
  Stopwatch since_heartbeat_;
  Stopwatch since_end_;
  bool has_reported_term_ = false;
  bool is_warned_ = false;
  bool is_terminating_ = false;
  bool is_killing_ = false;
};

}  // namespace

int run_agent(const Words& arguments) {
  if (arguments.size() < 3) throw InputError(fmt::format("{} is for ringfuse run itself. Leave it out", agent_flag));
  count_signals({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2});
  adopt_orphans();
  const std::optional<int> rank = comm::mpi::launcher_rank();
  const std::string hello =
      fmt::format("hello {} {} {}", environment_value(token_variable, "none"),
                  rank ? std::to_string(*rank) : environment_value("SLURM_PROCID", "0"), this_host());
  const double timeout = std::stod(arguments[1]);
  const std::unique_ptr<Connection> run = connect_to(arguments[0], hello, std::max(timeout, 30.0));
  if (!run) {
    throw Error(fmt::format("{} cannot reach ringfuse run at {}. If a firewall is in the way, name an open --port",
                            this_host(), arguments[0]));
  }
  Words command(arguments.begin() + 2, arguments.end());
  for (std::string& word : command) word.erase(0, 1);
  return Agent(*run, timeout).supervise(command);
}

}  // namespace ringfuse::launch::supervisor
