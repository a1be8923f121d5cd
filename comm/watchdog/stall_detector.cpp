#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/watchdog/stall_detector.hpp>
#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::comm {
namespace {

using State = Heartbeat::State;

/// For an abort to reach this rank.
constexpr double grace = 3;

std::string describe(const Whereabouts& where) {
  return where.step > 0 ? fmt::format("in {}, at step {}", where.phase, where.step) : "in " + where.phase;
}

std::string seconds(double time) { return fmt::format("{:.{}f} s", time, time < 10 ? 1 : 0); }

std::string outlook(double timeout) {
  return std::isinf(timeout) ? "The job waits on" : "The job ends after " + seconds(timeout);
}

void add(Summary& into, const Summary& other) {
  into.progress += other.progress;
  if (other.waiter && (!into.waiter || explains_more(*other.waiter->awaited, *into.waiter->awaited))) {
    into.waiter = other.waiter;
  }
  if (other.question != into.question) return;
  into.answers += other.answers;
  into.laggards += other.laggards;
  into.is_computing = into.is_computing || other.is_computing;
  into.moves_files = into.moves_files || other.moves_files;
  into.is_excused = into.is_excused || other.is_excused;
  // One that waits for nothing itself is the likelier cause.
  const auto precedence = [](const Laggard& each) { return std::pair(each.where.waits(), each.where.rank); };
  if (other.first_laggard &&
      (!into.first_laggard || precedence(*other.first_laggard) < precedence(*into.first_laggard))) {
    into.first_laggard = other.first_laggard;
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

StallDetector::Findings StallDetector::beat(double elapsed, const Vitals& vitals, const std::vector<Message>& incoming,
                                            std::vector<Message>& outgoing) {
  elapsed = std::min(elapsed, 2 * period());
  mute_ = 0;
  listen(elapsed, incoming);
  const Whereabouts own{tree_.rank, vitals.activity.step, vitals.activity.phase, vitals.activity.awaited};
  const Summary summary = summarize(vitals, own);

  Findings findings;
  if (ending_) {
    *ending_ += elapsed;
    if (*ending_ > grace) findings.verdict = "";
  } else {
    check_silence(findings);
    if (tree_.is_root() && !findings.verdict) check_standstill(elapsed, summary, findings);
    if (findings.verdict) ending_ = 0;
  }
  send({ending_ ? State::ending : State::alive, own, summary, question_}, outgoing);
  return findings;
}

StallDetector::Findings StallDetector::skip_beat(double elapsed) {
  mute_ += std::min(elapsed, 2 * period());
  // Later than the neighbours, which may know more.
  if (mute_ < timeout_ + 2 * grace) return {};
  return {.verdict = fmt::format("{} has been held inside MPI for {}. Check the network and the other ranks' logs",
                                 names_(tree_.rank), seconds(mute_))};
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

void StallDetector::listen(double elapsed, const std::vector<Message>& incoming) {
  for (Neighbour& neighbour : neighbours_) neighbour.silence += elapsed;
  for (const Message& letter : incoming) {
    Neighbour& sender = *std::ranges::find(neighbours_, letter.rank, [](auto& each) { return each.last.sender.rank; });
    sender = {io::decode<Heartbeat>(letter.bytes)};
    if (sender.last.state == State::ending && !ending_) ending_ = 0;
    if (letter.rank < tree_.rank) question_ = sender.last.question;
  }
}

Summary StallDetector::summarize(const Vitals& vitals, const Whereabouts& own) const {
  Summary summary{.progress = vitals.activity.progress};
  if (own.awaited) summary.waiter = own;
  if (question_) {
    const std::optional<std::string> missing = vitals.missing_for(question_->awaited);
    summary.question = question_->number;
    summary.answers = 1;
    summary.laggards = missing ? 1 : 0;
    if (missing) summary.first_laggard = {own, *missing};
    // A rank that has done its part and waits may well spin, as CUDA does.
    const bool may_be_awaited = missing || !own.waits();
    summary.is_computing = vitals.is_computing && may_be_awaited;
    summary.moves_files = vitals.moves_files && may_be_awaited;
    summary.is_excused = vitals.activity.is_excused;
  }
  for (const Neighbour& neighbour : neighbours_) add(summary, neighbour.last.summary);
  return summary;
}

void StallDetector::check_silence(Findings& findings) {
  for (Neighbour& neighbour : neighbours_) {
    const Whereabouts& last = neighbour.last.sender;
    if (neighbour.last.state == State::leaving) continue;
    // Several ranks hear a silence, and one should speak: the parent, or for the root its first child. The others do if
    // the job goes on regardless.
    const bool speaks_first = last.rank > tree_.rank || tree_.rank == 1;
    const double delay = speaks_first ? 0 : grace + (tree_.rank - 1) % Tree::fan_out * std::max(0.5, 2 * period());
    if (neighbour.silence >= timeout_ + delay) {
      findings.verdict = fmt::format(
          "{} is silent: {} has not heard from it for {}, when it was {}. It is frozen, or its host or link is down; "
          "check that host, and leave it out of the next run",
          names_(last.rank), names_(tree_.rank), seconds(neighbour.silence), describe(last));
      return;
    }
    if (speaks_first && neighbour.silence >= warning_time() && !findings.warning && !neighbour.was_warned_of) {
      neighbour.was_warned_of = true;
      findings.warning = fmt::format("nothing has been heard from {} for {}, when it was {}. {}", names_(last.rank),
                                     seconds(neighbour.silence), describe(last), outlook(timeout_));
    }
  }
}

void StallDetector::check_standstill(double elapsed, const Summary& job, Findings& findings) {
  if (std::exchange(progress_, job.progress) != job.progress || !job.waiter) {
    standstill_ = idleness_ = since_files_moved_ = warned_at_ = 0;
    question_.reset();
    return;
  }
  standstill_ += elapsed;
  idleness_ += elapsed;
  since_files_moved_ += elapsed;
  if (!question_ || question_->awaited != *job.waiter->awaited) question_ = {++questions_, *job.waiter->awaited};
  // A silent rank's answer is missing or old, and its neighbours have the better verdict.
  const bool hears_all = std::ranges::all_of(neighbours_, [&](auto& each) { return each.silence < warning_time(); });
  if (job.question != question_->number || job.answers < tree_.ranks || !hears_all) return;

  const bool work_could_help = job.laggards > 0 || !job.waiter->waits();
  if (work_could_help && job.moves_files) since_files_moved_ = 0;
  const bool is_excused = work_could_help && (job.is_excused || job.moves_files);
  const bool is_computing = work_could_help && job.is_computing;
  if (is_excused || is_computing) idleness_ = 0;
  const double longest = patience_with_computing * timeout_;
  if (idleness_ >= timeout_ || (since_files_moved_ >= longest && !is_excused)) {
    findings.verdict = describe_standstill(job);
    return;
  }
  const double long_work = patience_with_computing * warning_time();
  const bool is_due = is_excused     ? standstill_ >= 2 * std::max(long_work, warned_at_)
                      : is_computing ? warned_at_ == 0 && since_files_moved_ >= long_work
                                     : warned_at_ == 0 && idleness_ >= warning_time();
  if (!is_due || findings.warning) return;
  warned_at_ = standstill_;
  findings.warning = describe_standstill(job) + ". " +
                     outlook(is_excused     ? HUGE_VAL
                             : is_computing ? longest
                                            : timeout_);
}

std::string StallDetector::describe_standstill(const Summary& job) const {
  if (!job.waiter->waits()) {
    return fmt::format(
        "no rank waits for another, but none has moved on for {}; {} is {}. Check the file system and the "
        "devices, or allow more time with {}",
        seconds(standstill_), names_(job.waiter->rank), describe(*job.waiter), warnings_.setting);
  }
  const std::string& awaited = job.waiter->awaited->description;
  if (!job.first_laggard) {
    return fmt::format(
        "all ranks are ready for {}, but nothing has moved for {}; {} is {}. Check the network and the devices",
        awaited, seconds(standstill_), names_(job.waiter->rank), describe(*job.waiter));
  }
  const auto& [where, missing] = *job.first_laggard;
  const int others = job.laggards - 1;
  return fmt::format(
      "{} is alive but never submitted {}{}: it is {}{}, and {} has waited for {}. Make every rank take the same "
      "steps, or allow more time with {}",
      names_(where.rank), missing,
      others > 0 ? fmt::format(", nor did {} more rank{}", others, others > 1 ? "s" : "") : "", describe(where),
      where.waits() ? ", waiting for " + where.awaited->description : "", names_(job.waiter->rank),
      seconds(standstill_), warnings_.setting);
}

}  // namespace ringfuse::comm
