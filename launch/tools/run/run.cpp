#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <sys/resource.h>

#include <ringfuse/comm/backends/mpi/launcher_mismatch.hpp>
#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/machine.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/run/agent.hpp>
#include <ringfuse/launch/tools/run/attempt.hpp>
#include <ringfuse/launch/tools/run/failure_log.hpp>
#include <ringfuse/launch/tools/run/host_finder.hpp>
#include <ringfuse/launch/tools/run/job_files.hpp>
#include <ringfuse/launch/tools/run/restart_policy.hpp>
#include <ringfuse/launch/tools/run/run.hpp>
#include <ringfuse/launch/tools/run/signal_forwarder.hpp>
#include <ringfuse/launch/tools/run/signals.hpp>

namespace ringfuse::launch::supervisor {
namespace {

void say_error(std::string_view message) { comm::mpi::print_on_standard_error(fmt::format("error: {}", message)); }

std::string describe_placement(const Hosts& placement) {
  constexpr std::size_t most_named = 8;
  const int ranks = total_slots(placement);
  return fmt::format(
      "{} rank{} on {}", ranks, ranks == 1 ? "" : "s",
      placement.size() > most_named ? fmt::format("{} hosts", placement.size()) : format_host_list(placement));
}

class Supervisor {
 public:
  Supervisor(const Request& request, Words self)
      : request_(request),
        self_(std::move(self)),
        launcher_(request),
        hosts_(request, launcher_),
        policy_(request.max_restarts, request.max_failures),
        commit_folder_(std::filesystem::absolute(request.commit_folder.empty() ? ".ringfuse-" + id_ + ".commits"
                                                                               : request.commit_folder)) {}

  int run() {
    check_summary_path(request_.summary_path);
    std::optional<int> status;
    while (!status) {
      const Hosts placement = hosts_.find(fewest_ranks());
      status = placement.empty() ? end_without_hosts() : run_once(placement);
    }
    finish(*status);
    return *status;
  }

 private:
  double now() const { return seconds_since_launch() - suspended_seconds_; }

  int restarts() const { return std::max(starts_ - 1, 0); }

  int fewest_ranks() const {
    if (starts_ == 0 && !request_.discovery_script.empty()) return request_.ranks;
    return request_.has_auto_min_ranks && is_resumable_ ? (request_.ranks + 1) / 2 : request_.min_ranks;
  }

  int end_without_hosts() const {
    if (terminating_signal() != 0) return 128 + terminating_signal();
    if (times_received(SIGUSR1) > 0) return status_stopped;
    say_error(fmt::format("{}. {}", hosts_.describe_shortage(fewest_ranks()),
                          has_launched_
                              ? "The job needs other hosts to go on. Spares or a lower --min-np would have saved it"
                              : "Check their names, and that the launcher can start a program there"));
    return has_launched_ ? status_stopped : status_failure;
  }

  Variables variables() const {
    constexpr std::size_t most_failures_passed = 200;  // The kernel limits a variable's length.
    return {{comm::run_id_variable, id_},
            {comm::restart_count_variable, std::to_string(restarts())},
            {comm::first_ranks_variable, std::to_string(first_ranks_)},
            {comm::run_summary_variable, log_.to_json(now(), restarts(), std::nullopt, most_failures_passed)},
            {"RINGFUSE_COMMIT_DIR", commit_folder_},
            {"RINGFUSE_LAST_CHECKPOINT", std::to_string(latest_step_)}};
  }

  /// Returns the job's status, or nothing for a restart.
  std::optional<int> run_once(const Hosts& placement) {
    const int ranks = total_slots(placement);
    if (starts_++ == 0) first_ranks_ = fewest_that_saved_ = ranks;
    if (starts_ > 1) say(fmt::format("restart {} with {}", restarts(), describe_placement(placement)));
    write_summary(request_.summary_path, log_.to_json(now(), restarts(), std::nullopt));
    const std::int64_t earlier_best = best_step_;
    const double origin = now();
    Attempt attempt(request_, launcher_, placement, self_, variables());
    if (is_resumable_) attempt.monitor().suspect(hosts_.ends_of_dead_links());
    const bool is_resizing = watch(attempt, placement);
    suspended_seconds_ += now() - origin - attempt.monitor().now();  // The monitor's clock leaves that time out.
    const Reports reports = attempt.monitor().reports();
    Outcome outcome = attempt.finish();
    const bool has_saved = best_step_ > earlier_best;
    has_finished_training_ = !reports.may_retry;
    has_launched_ = has_launched_ || outcome.has_launched_any;
    if (has_saved) fewest_that_saved_ = std::min(fewest_that_saved_, ranks);
    hosts_.examine(placement, outcome, has_saved);

    // A program that does not say when it trains is taken to do so from its launch.
    const double end = outcome.failure ? outcome.failure_time : attempt.monitor().now();
    const double working =
        reports.training_time.value_or(reports.is_resumable ? end : outcome.launch_time.value_or(end));
    log_.end_restart(origin + working);
    const bool is_stopping = is_asked_to_stop() || outcome.was_terminated;
    if (!outcome.failure)
      return is_resizing && !is_stopping && outcome.status == status_stopped ? std::nullopt
                                                                             : std::optional(outcome.status);

    const Failure& failure = *outcome.failure;
    if (is_stopping) {
      say(failure.cause);
      return failure.status;
    }
    log_.add(failure, ranks, latest_step_, origin + std::max(working, reports.step_time), origin + end);
    if (outcome.is_command_missing || (!has_launched_ && failure.kind != Failure::Kind::host_lost)) {
      say_error(failure.cause + (has_launched_ ? "" : ". Check its message above, and --launcher"));
      return failure.status;
    }
    return restart_or_end(failure, {.may_retry = reports.may_retry,
                                    .has_saved = has_saved,
                                    .changes_hosts = hosts_.plan(fewest_ranks()) != placement,
                                    .has_shrunk = ranks < std::min(fewest_that_saved_, request_.ranks)});
  }

  std::optional<int> restart_or_end(const Failure& failure, const RestartPolicy::Circumstances& circumstances) {
    const std::optional<RestartPolicy::End> end = policy_.after(failure, circumstances);
    if (!end) {
      say(log_.describe_latest());
      if (failure.kind != Failure::Kind::host_lost && circumstances.changes_hosts && !failure.host.empty() &&
          std::ranges::count(hosts_.plan(fewest_ranks()), failure.host, &Host::name) == 0)
        say(fmt::format("{} is left out: it has failed again", failure.host));
      return std::nullopt;
    }
    if (end->is_final) append_to_batch_record("final");
    if (!end->reason.empty()) {
      say(fmt::format("{}. Not restarting: {}", failure.cause, end->reason));
    } else if (!end->is_final) {
      say(failure.cause);
    }
    return end->status;
  }

  /// Returns whether it has asked the ranks to stop, for other hosts.
  bool watch(Attempt& attempt, const Hosts& placement) {
    SignalForwarder signals(attempt, request_.grace_period);
    std::optional<Stopwatch> since_withdrawal;
    bool is_resizing = false;
    for (RankMonitor& monitor = attempt.monitor(); !monitor.is_over();) {
      attempt.poll();
      signals.forward();
      note_progress(monitor.reports(), monitor.is_over());
      if (const std::optional<double> seconds = monitor.launch_time()) hosts_.set_launch_seconds(*seconds);
      hosts_.poll();
      if (request_.discovery_script.empty() || monitor.wants_kill()) continue;
      const std::optional<std::string> withdrawn = hosts_.find_withdrawn(placement);
      if (!is_resizing && (withdrawn || hosts_.may_grow(placement, fewest_ranks()))) {
        say(fmt::format("{}; asking the ranks to save and stop",
                        withdrawn ? "slots of " + *withdrawn + " are withdrawn" : "there are more slots"));
        attempt.order("usr1");
        is_resizing = true;
      }
      if (withdrawn && !since_withdrawal) since_withdrawal.emplace();
      if (withdrawn && since_withdrawal->seconds() >= request_.grace_period)
        monitor.abandon({Failure::Kind::host_lost, -1, *withdrawn,
                         "the ranks on " + *withdrawn + " have not stopped within --grace-period"});
    }
    return is_resizing;
  }

  void note_progress(const Reports& reports, bool is_over) {
    if (reports.is_resumable && !std::exchange(is_resumable_, true)) append_to_batch_record("reports 1");
    if (reports.step > 0) latest_step_ = reports.step;
    best_step_ = std::max(best_step_, reports.step);
    // A script may commit after every batch.
    if (latest_step_ == recorded_step_ || (recorded_step_ > 0 && since_record_.seconds() < 10 && !is_over)) return;
    append_to_batch_record(fmt::format("step {}", latest_step_));
    recorded_step_ = latest_step_;
    since_record_ = {};
  }

  void finish(int status) {
    write_summary(request_.summary_path, log_.to_json(now(), restarts(), status));
    if (log_.size() > 0 && starts_ > 1) std::ranges::for_each(log_.summarize(now()), say);
    // A wrapper script may hide a failure, so status 0 is not enough.
    if (status == status_done && has_finished_training_) {
      remove_commits(commit_folder_);
    } else if (request_.commit_folder.empty() && latest_step_ > 0 && io::path_exists(commit_folder_)) {
      say(fmt::format("to go on from the last commit, add: {}", shell_line({"--commit-dir", commit_folder_})));
    }
  }

  const Request& request_;
  const Words self_;
  const std::string id_ = random_digits(12);
  const Launcher launcher_;
  HostFinder hosts_;
  RestartPolicy policy_;
  const std::filesystem::path commit_folder_;
  FailureLog log_;
  double suspended_seconds_ = 0;
  int starts_ = 0;
  int first_ranks_ = 0;
  int fewest_that_saved_ = 0;
  bool has_launched_ = false;
  bool has_finished_training_ = false;
  bool is_resumable_ = false;
  std::int64_t latest_step_ = 0;
  std::int64_t best_step_ = 0;
  std::int64_t recorded_step_ = 0;
  Stopwatch since_record_;
};

/// Each rank's agent takes a descriptor, and one more for each further address that it tries.
void allow_descriptors(int ranks) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(4 * ranks + 256, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

int supervise(const Words& subcommand, const Words& arguments) {
  if (!arguments.empty() && arguments[0] == agent_flag) return run_agent({arguments.begin() + 1, arguments.end()});
  const std::optional<Request> request = parse_request(arguments);
  if (!request) {
    fmt::print("{}\n", run_help());
    return status_done;
  }
  if (const auto several = comm::mpi::find_launcher_mismatch(comm::mpi::launch_environment(), "")) {
    if (several->is_first) throw InputError("ringfuse run starts the launcher itself. Start it without mpirun or srun");
    pause_for(2);  // The launcher ends all processes when one fails.
    return status_bad_input;
  }
  count_signals({SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2});
  adopt_orphans();
  allow_descriptors(request->max_ranks);
  Words self{std::filesystem::read_symlink("/proc/self/exe")};
  self.insert(self.end(), subcommand.begin(), subcommand.end());
  return Supervisor(*request, self).run();
}

}  // namespace
}  // namespace ringfuse::launch::supervisor

namespace ringfuse::launch {

int run_and_restart(const std::vector<std::string>& subcommand, const std::vector<std::string>& arguments) {
  try {
    return supervisor::supervise(subcommand, arguments);
  } catch (const InputError& error) {
    supervisor::say_error(error.what());
    return status_bad_input;
  } catch (const std::exception& error) {
    supervisor::say_error(error.what());
    return status_failure;
  }
}

}  // namespace ringfuse::launch
