#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/watchdog/stall_detector.hpp>
#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::comm {
namespace {

using State = Heartbeat::State;

/// The time allowed for another rank's abort to reach this one.
constexpr double abort_grace_seconds = 3;

std::string describe(const RankStatus& status) {
  return status.step > 0 ? fmt::format("in {}, at step {}", status.phase, status.step) : "in " + status.phase;
}

std::string format_seconds(double time) { return fmt::format("{:.{}f} s", time, time < 10 ? 1 : 0); }

std::string describe_deadline(double timeout) {
  return std::isinf(timeout) ? "The job keeps waiting" : "The job ends after " + format_seconds(timeout);
}

void merge(Summary& into, const Summary& other) {
  into.progress += other.progress;
  into.longest_wait = std::max(into.longest_wait, other.longest_wait);
  if (other.waiter && (!into.waiter || is_likelier_cause(*other.waiter->awaited, *into.waiter->awaited))) {
    into.waiter = other.waiter;
  }
  if (other.query != into.query) return;
  into.answers += other.answers;
  into.stragglers += other.stragglers;
  into.is_computing = into.is_computing || other.is_computing;
  into.is_doing_io = into.is_doing_io || other.is_doing_io;
  into.is_in_long_phase = into.is_in_long_phase || other.is_in_long_phase;
  // A straggler that waits for nothing itself is the likelier cause.
  const auto precedence = [](const Straggler& each) { return std::pair(each.status.waits(), each.status.rank); };
  if (other.first_straggler &&
      (!into.first_straggler || precedence(*other.first_straggler) < precedence(*into.first_straggler))) {
    into.first_straggler = other.first_straggler;
  }
}

}  // namespace

StallDetector::StallDetector(Tree tree, RankNames names, double timeout, StallWarnings warnings)
    : tree_(tree), names_(std::move(names)), timeout_(timeout), warnings_(std::move(warnings)) {
  const auto add_neighbour = [&](int rank) { neighbours_.push_back({.last = {.sender = {rank, 0, "start-up"}}}); };
  if (!tree.is_root()) add_neighbour(tree.parent());
  for (int child = 0; child < tree.child_count(); ++child) add_neighbour(tree.first_child() + child);
}

double StallDetector::period() const { return std::min(1.0, warning_time() / 12); }
double StallDetector::warning_time() const { return std::min(warnings_.after, timeout_ / 2); }

StallDetector::Result StallDetector::beat(double elapsed, const LocalState& local, const std::vector<Message>& incoming,
                                          std::vector<Message>& outgoing) {
  elapsed = std::min(elapsed, 2 * period());
  time_without_mpi_ = 0;
  receive(elapsed, incoming);
  const RankStatus own{tree_.rank, local.activity.step, local.activity.phase, local.activity.awaited};
  const Summary summary = summarize(local, own);

  Result result;
  if (time_since_error_) {
    *time_since_error_ += elapsed;
    if (*time_since_error_ > abort_grace_seconds) result.error = "";
  } else {
    check_silence(result);
    if (tree_.is_root() && !result.error) check_stall(elapsed, summary, result);
    if (result.error) time_since_error_ = 0;
  }
  send({time_since_error_ ? State::aborting : State::alive, own, summary, query_}, outgoing);
  return result;
}

StallDetector::Result StallDetector::skip_beat(double elapsed) {
  time_without_mpi_ += std::min(elapsed, 2 * period());
  // Report later than the neighbours, which may know more.
  if (time_without_mpi_ < timeout_ + 2 * abort_grace_seconds) return {};
  return {.error = fmt::format("{} has been held inside MPI for {}. Check the network and the other ranks' logs",
                               names_(tree_.rank), format_seconds(time_without_mpi_))};
}

void StallDetector::leave(std::vector<Message>& outgoing) const { send({State::leaving, {tree_.rank}}, outgoing); }

void StallDetector::send(Heartbeat beat, std::vector<Message>& outgoing) const {
  const std::string upward = io::encode(beat);
  beat.summary = {};
  const std::string downward = io::encode(beat);
  for (const Neighbour& neighbour : neighbours_) {
    const int rank = neighbour.last.sender.rank;
    if (neighbour.last.state != State::leaving) outgoing.push_back({rank, rank < tree_.rank ? upward : downward});
  }
}

void StallDetector::receive(double elapsed, const std::vector<Message>& incoming) {
  for (Neighbour& neighbour : neighbours_) neighbour.silence += elapsed;
  for (const Message& message : incoming) {
    Neighbour& sender = *std::ranges::find(neighbours_, message.rank, [](auto& each) { return each.last.sender.rank; });
    sender = {io::decode<Heartbeat>(message.bytes)};
    if (sender.last.state == State::aborting && !time_since_error_) time_since_error_ = 0;
    if (message.rank < tree_.rank) query_ = sender.last.query;
  }
}

Summary StallDetector::summarize(const LocalState& local, const RankStatus& own) const {
  Summary summary{.progress = local.activity.progress, .longest_wait = local.activity.longest_wait};
  if (own.awaited) summary.waiter = own;
  if (query_) {
    const std::optional<std::string> missing = local.find_missing(query_->awaited);
    summary.query = query_->number;
    summary.answers = 1;
    summary.stragglers = missing ? 1 : 0;
    if (missing) summary.first_straggler = {own, *missing};
    // Only the work of a rank that others may wait for counts. A waiting rank may use CPU time too, since CUDA spins.
    const bool may_be_awaited = missing || !own.waits();
    summary.is_computing = local.is_computing && may_be_awaited;
    summary.is_doing_io = local.is_doing_io && may_be_awaited;
    summary.is_in_long_phase = local.activity.is_in_long_phase;
  }
  for (const Neighbour& neighbour : neighbours_) merge(summary, neighbour.last.summary);
  return summary;
}

void StallDetector::check_silence(Result& result) {
  for (Neighbour& neighbour : neighbours_) {
    const RankStatus& last = neighbour.last.sender;
    if (neighbour.last.state == State::leaving) continue;
    // Several neighbours notice a silent rank, but only one should report it: its parent, or for the root its first
    // child. The others report only if the job is still running after a delay.
    const bool reports_first = last.rank > tree_.rank || tree_.rank == 1;
    const double delay =
        reports_first ? 0 : abort_grace_seconds + (tree_.rank - 1) % Tree::fan_out * std::max(0.5, 2 * period());
    if (neighbour.silence >= timeout_ + delay) {
      result.error = fmt::format(
          "{} is silent: {} has not heard from it for {}, when it was {}. It is frozen, or its host or link is down; "
          "check that host, and leave it out of the next run",
          names_(last.rank), names_(tree_.rank), format_seconds(neighbour.silence), describe(last));
      result.culprit = last.rank;
      return;
    }
    if (reports_first && neighbour.silence >= warning_time() && !result.warning && !neighbour.has_warned) {
      neighbour.has_warned = true;
      result.warning = fmt::format("nothing has been heard from {} for {}, when it was {}. {}", names_(last.rank),
                                   format_seconds(neighbour.silence), describe(last), describe_deadline(timeout_));
    }
  }
}

void StallDetector::check_stall(double elapsed, const Summary& job, Result& result) {
  if (std::exchange(progress_, job.progress) != job.progress || !job.waiter) {
    stall_time_ = idle_time_ = time_since_io_ = warned_at_ = 0;
    query_.reset();
    return;
  }
  stall_time_ += elapsed;
  idle_time_ += elapsed;
  time_since_io_ += elapsed;
  if (!query_ || query_->awaited != *job.waiter->awaited) query_ = {++query_count_, *job.waiter->awaited};
  // A silent rank's answer is missing or stale, and its neighbours will report it more precisely.
  const bool hears_all = std::ranges::all_of(neighbours_, [&](auto& each) { return each.silence < warning_time(); });
  if (job.query != query_->number || job.answers < tree_.ranks || !hears_all) return;

  const bool work_could_help = job.stragglers > 0 || !job.waiter->waits();
  if (work_could_help && job.is_doing_io) time_since_io_ = 0;
  const bool is_exempt = work_could_help && (job.is_in_long_phase || job.is_doing_io);
  const bool is_computing = work_could_help && job.is_computing;
  if (is_exempt || is_computing) idle_time_ = 0;
  const double allowed = std::max(timeout_, job.longest_wait);
  const double longest = computing_timeout_factor * allowed;
  if (idle_time_ >= allowed || (time_since_io_ >= longest && !is_exempt)) {
    result.error = describe_stall(job);
    if (job.first_straggler && job.waiter->waits()) result.culprit = job.first_straggler->status.rank;
    return;
  }
  const double long_work = computing_timeout_factor * warning_time();
  const bool is_due = is_exempt      ? stall_time_ >= 2 * std::max(long_work, warned_at_)
                      : is_computing ? warned_at_ == 0 && time_since_io_ >= long_work
                                     : warned_at_ == 0 && idle_time_ >= warning_time();
  if (!is_due || result.warning) return;
  warned_at_ = stall_time_;
  result.warning = describe_stall(job) + ". " +
                   describe_deadline(is_exempt      ? HUGE_VAL
                                     : is_computing ? longest
                                                    : allowed);
}

std::string StallDetector::describe_stall(const Summary& job) const {
  if (!job.waiter->waits()) {
    return fmt::format(
        "no rank waits for another, but none has moved on for {}; {} is {}. Check the file system and the "
        "devices, or allow more time with {}",
        format_seconds(stall_time_), names_(job.waiter->rank), describe(*job.waiter), warnings_.setting);
  }
  const std::string& awaited = job.waiter->awaited->description;
  if (!job.first_straggler) {
    return fmt::format(
        "all ranks are ready for {}, but nothing has moved for {}; {} is {}. Check the network and the devices",
        awaited, format_seconds(stall_time_), names_(job.waiter->rank), describe(*job.waiter));
  }
  const auto& [status, missing] = *job.first_straggler;
  const int others = job.stragglers - 1;
  return fmt::format(
      "{} is alive but never submitted {}{}: it is {}{}, and {} has waited for {}. Make every rank take the same "
      "steps, or allow more time with {}",
      names_(status.rank), missing,
      others > 0 ? fmt::format(", nor did {} more rank{}", others, others > 1 ? "s" : "") : "", describe(status),
      status.waits() ? ", waiting for " + status.awaited->description : "", names_(job.waiter->rank),
      format_seconds(stall_time_), warnings_.setting);
}

}  // namespace ringfuse::comm
