#include <algorithm>
#include <csignal>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>
#include <ringfuse/launch/tools/run/rank_monitor.hpp>

namespace ringfuse::launch::supervisor {
namespace {

bool is_from_signal(int status) { return status > 128 && status < 128 + NSIG; }

}  // namespace

RankMonitor::RankMonitor(const Hosts& placement, std::size_t scheduled_hosts, double heartbeat_timeout,
                         double start_timeout)
    : placement_(placement),
      scheduled_hosts_(scheduled_hosts),
      heartbeat_timeout_(heartbeat_timeout),
      start_timeout_(start_timeout) {
  for (const Host& host : placement) ranks_.insert(ranks_.end(), host.slots, {host.name});
}

std::string RankMonitor::name_of(int rank) const { return fmt::format("rank {} on {}", rank, ranks_[rank].host); }

bool RankMonitor::connect(int rank, const std::string& host) {
  Rank& own = ranks_.at(rank);
  if (std::exchange(own.has_connected, true)) return false;
  own.heard_time = own.running_time = now_;
  // Options of the launcher may place the ranks otherwise. A host that is listed by its address keeps its ranks.
  const auto named = std::ranges::find_if(placement_, [&](const Host& each) { return is_same_host(each.name, host); });
  if (named != placement_.end()) own.host = named->name;
  if (std::ranges::all_of(ranks_, &Rank::has_connected)) launch_time_ = now_;
  return true;
}

void RankMonitor::fail(Failure failure, double grace) {
  if (has_ordered_kill_ || abort_status_) return;
  kill_time_ = std::min(kill_time_.value_or(now_ + grace), now_ + grace);
  // A rank that loses its peer often reports an error first.
  if (failure_ && (failure_->kind != Failure::Kind::error || failure.kind == Failure::Kind::error)) return;
  if (!failure_) failure_time_ = now_;
  failure_ = std::move(failure);
}

void RankMonitor::abandon(Failure failure) {
  if (failure_) failure = *failure_;
  fail(std::move(failure), 0);
}

void RankMonitor::handle_exit(int rank, int status, double grace) {
  if (status == status_done || status == status_stopped) return;
  const std::string& host = ranks_[rank].host;
  if (is_from_signal(status)) {
    fail({Failure::Kind::rank_lost, rank, host,
          fmt::format("{} was killed by {}", name_of(rank), signal_name(status - 128)), status},
         is_stopping_ || status == 128 + SIGTERM ? grace : 0);
  } else {
    fail({Failure::Kind::error, rank, host, fmt::format("{} exited with status {}", name_of(rank), status), status},
         grace);
  }
}

void RankMonitor::receive(int rank, const Message& message) {
  Rank& own = ranks_.at(rank);
  own.heard_time = now_;
  if (io::is_among(message.word, {"unanswered", "unconnected"})) {
    handle_stuck_connection(rank, message);
    return;
  }
  if (message.word != "stopped") own.running_time = now_;
  if (message.word == "address") {
    hosts_by_address_[message.rest].insert(own.host);
  } else if (message.word == "killing") {
    own.is_dying = true;
  } else if (message.word == "terminated") {
    own.was_terminated = !has_ordered_kill_;
    is_stopping_ = true;
  } else if (message.word == "missing") {
    is_command_missing_ = true;
    fail({Failure::Kind::error, rank, own.host, fmt::format("{}: {}", name_of(rank), message.rest), status_bad_input},
         0);
  } else if (message.word == "exit") {
    own.status = static_cast<int>(message.number().value_or(status_failure));
    handle_exit(rank, *own.status, is_stopping_ ? saving_grace_seconds : error_grace_seconds);
  } else {
    handle_report(rank, message);
  }
}

void RankMonitor::handle_stuck_connection(int rank, const Message& message) {
  const double seconds = static_cast<double>(message.number().value_or(0)) / 1000;
  const auto owners = hosts_by_address_.find(Message(message.rest).rest);
  // An address outside the job may be a logging service's. One that several hosts have is a container bridge's.
  if (owners == hosts_by_address_.end() || owners->second.size() > 1) return;
  const Link link = std::minmax(ranks_[rank].host, *owners->second.begin());
  const bool is_starting = !reports_.training_time && reports_.step == 0;
  const bool is_suspect = suspects_.contains(link.first) || suspects_.contains(link.second);
  const bool counts = message.word == "unanswered" || (is_starting && is_suspect);
  if (link.first == link.second || !counts || seconds < heartbeat_timeout_ / 2) return;
  stuck_links_[link] = now_;
  if (seconds < heartbeat_timeout_) return;
  fail({.kind = Failure::Kind::link_lost,
        .cause = fmt::format("the link between {} and {} has been down for {:g} s", link.first, link.second,
                             heartbeat_timeout_)},
       0);
}

void RankMonitor::handle_report(int rank, const Message& message) {
  const std::optional<std::int64_t> number = message.number();
  if (!number) return;
  if (message.word == "resumable") reports_.is_resumable = true;
  if (message.word == "training" && !reports_.training_time) reports_.training_time = now_;
  if (message.word == "stopping") reports_.has_stopped = true;
  if (message.word == "retry") reports_.may_retry = *number != 0;
  if (message.word == "step" && *number > 0) {
    reports_.step = *number;
    reports_.step_time = now_;
  }
  if (message.word == "stall") {
    Failure stall{.cause = "the job stalled"};
    if (*number >= 0 && *number < std::ssize(ranks_)) {
      stall.rank = static_cast<int>(*number);
      stall.host = ranks_[stall.rank].host;
      stall.cause = name_of(stall.rank) + " stalled the job";
    }
    fail(stall, 0);
  }
  if (message.word == "abort") {
    const int status = static_cast<int>(*number & 0xFF);
    handle_exit(rank, status, 0);
    if (!failure_) abort_status_ = status;
    kill_time_ = std::min(kill_time_.value_or(now_), now_);
  }
}

void RankMonitor::disconnect(int rank) {
  Rank& own = ranks_.at(rank);
  if (own.status) return;
  own.has_vanished = true;
  if (failure_ || abort_status_) return;
  fail({Failure::Kind::rank_lost, rank, own.host, name_of(rank) + " has vanished, and its agent with it"}, 0);
  is_cause_unknown_ = true;
}

void RankMonitor::launcher_has_ended(int status) {
  if (!launcher_end_) launcher_end_ = {status, now_};
}

bool RankMonitor::is_silent(const Rank& rank) const {
  return rank.has_connected && !rank.status && !rank.has_vanished && now_ - rank.heard_time > heartbeat_timeout_ / 2;
}

void RankMonitor::check() {
  bool are_all_ended = true;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    const Rank& own = ranks_[rank];
    are_all_ended = are_all_ended && own.status;
    if (!own.has_connected || own.status || own.has_vanished || now_ - own.running_time < heartbeat_timeout_) continue;
    fail({Failure::Kind::rank_lost, rank, own.host,
          fmt::format("{} has been {} for {:g} s", name_of(rank), is_silent(own) ? "silent" : "stopped",
                      heartbeat_timeout_)},
         0);
  }
  // The last messages of the agents may come after the launcher's end.
  if (launcher_end_ && !are_all_ended && !failure_ &&
      (now_ - launcher_end_->second > 1 || std::ranges::none_of(ranks_, &Rank::has_connected)))
    fail({.cause = fmt::format("the launcher ended with status {}", launcher_end_->first)}, 0);
  if (!launch_time_ && now_ > start_timeout_)
    fail(
        {.cause = fmt::format("the launcher has not started all ranks within --start-timeout, {:g} s", start_timeout_)},
        0);
  has_ordered_kill_ = wants_kill();
}

bool RankMonitor::is_over() const {
  return std::ranges::all_of(ranks_, [&](const Rank& rank) {
    if (rank.status || rank.has_vanished) return true;
    if (!kill_time_ || !has_ordered_kill_) return false;
    return !rank.has_connected || (!rank.is_dying && is_silent(rank)) ||
           now_ - *kill_time_ > (rank.is_dying ? dying_seconds : answer_seconds);
  });
}

void RankMonitor::judge_hosts(Outcome& outcome) const {
  std::set<std::string> terminated;
  for (const Host& host : placement_) {
    const auto has_rank = [&](const auto& condition) {
      return std::ranges::any_of(ranks_, [&](const Rank& rank) { return rank.host == host.name && condition(rank); });
    };
    if (has_rank([](const Rank& rank) { return rank.was_terminated && rank.status; })) terminated.insert(host.name);
    if (!failure_) continue;
    // A rank that has ended long ago says nothing about its host now.
    const bool has_answered = has_rank([&](const Rank& rank) {
      return (rank.status || rank.is_dying) && rank.heard_time >= failure_time_ - heartbeat_timeout_ / 2;
    });
    const bool is_stuck =
        has_rank([](const Rank& rank) { return rank.is_dying && !rank.status && !rank.has_vanished; });
    if (is_stuck || (!has_answered && has_rank([&](const Rank& rank) { return is_silent(rank); }))) {
      outcome.lost_hosts.insert(host.name);
    } else if (!has_answered) {
      outcome.doubtful_hosts.insert(host.name);
    }
  }
  // SLURM signals all hosts. A host that shuts down, or whose instance is reclaimed, signals only its own processes.
  outcome.was_terminated = !terminated.empty() && terminated.size() >= scheduled_hosts_;
  const bool is_finished = !failure_ && outcome.status == status_done;
  if (outcome.was_terminated || terminated.empty() || is_finished) return;
  outcome.lost_hosts.insert(terminated.begin(), terminated.end());
  outcome.failure = {Failure::Kind::host_lost, -1, *terminated.begin(),
                     fmt::format("the processes on {} were sent SIGTERM", *terminated.begin())};
  if (!failure_) outcome.failure_time = now_;
}

Outcome RankMonitor::outcome() const {
  const bool has_stopped = reports_.has_stopped ||
                           std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.status == status_stopped; });
  Outcome outcome{.status = abort_status_.value_or(has_stopped ? status_stopped : status_done),
                  .failure = failure_,
                  .failure_time = failure_time_,
                  .launch_time = launch_time_,
                  .has_launched_any = std::ranges::any_of(ranks_, &Rank::has_connected),
                  .is_command_missing = is_command_missing_};
  if (is_cause_unknown_ && launcher_end_ && launcher_end_->first > 1 && launcher_end_->first < 128) {
    // As after a program's own MPI_Abort.
    outcome.failure = {Failure::Kind::error, -1, "",
                       fmt::format("the job was aborted with status {}", launcher_end_->first), launcher_end_->first};
  }
  for (const auto& [link, time] : stuck_links_) {
    if (failure_ && time >= failure_time_ - heartbeat_timeout_ / 2) outcome.dead_links.insert(link);
  }
  judge_hosts(outcome);
  return outcome;
}

}  // namespace ringfuse::launch::supervisor
