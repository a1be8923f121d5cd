#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/negotiation/negotiator.hpp>
#include <ringfuse/core/io/encoding.hpp>

namespace ringfuse::comm {

Negotiator::Negotiator(Tree tree, RankNames names, FusionLimits limits)
    : tree_(tree), names_(std::move(names)), limits_(limits), table_(tree, names_), children_(tree.child_count()) {}

void Negotiator::submit(Name name, Signature signature, const std::string& argument_error) {
  std::string error =
      argument_error.empty() ? "" : fmt::format("{} on {}: {}", describe(name), names_(tree_.rank), argument_error);
  table_.add(sequencer_.submit({std::move(name), std::move(signature), std::move(error), tree_.rank}),
             report_.complete);
}

void Negotiator::declare_stuck(const Name& name) {
  if (sequencer_.undecided().contains(name)) stuck_on_ = name;
}

void Negotiator::exchange(const std::vector<Message>& incoming, std::vector<Message>& outgoing) {
  for (const Message& message : incoming) {
    if (message.rank > tree_.rank) {
      handle_report(message.rank, io::decode<Report>(message.bytes));
    } else {
      send_to_children(message.bytes, outgoing);
      apply_decision(io::decode<Decision>(message.bytes));
    }
  }
  add_own_state();
  if (!tree_.is_root()) return send_report(outgoing);
  while (std::optional<Decision> decision = make_decision()) {
    if (!children_.empty()) send_to_children(io::encode(*decision), outgoing);
    apply_decision(std::move(*decision));
    add_own_state();
  }
}

void Negotiator::send_to_children(const std::string& decision, std::vector<Message>& outgoing) const {
  for (int child = 0; child < tree_.child_count(); ++child) outgoing.push_back({tree_.first_child() + child, decision});
}

void Negotiator::handle_report(int from, Report report) {
  if (report.epoch != report_.epoch) return;  // The child fails these names when it learns of the new epoch.
  for (const Joined& joined : report.joined) add_joined(joined);
  for (Submission& submission : report.complete) table_.add(std::move(submission), report_.complete);
  report_.wanted = std::max(report_.wanted, report.wanted);
  Child& child = children_.at(from - tree_.first_child());
  child.ready = report.ready;
  if (report.stuck) child.stuck = std::move(report.stuck);
}

void Negotiator::add_joined(const Joined& joined) {
  table_.add(joined, report_.complete);
  report_.joined.push_back(joined);
}

void Negotiator::apply_decision(Decision decision) {
  asked_ = std::max(asked_, decision.asked);
  released_ = decision.released;
  sequencer_.release(released_);
  batches_seen_ += std::ssize(decision.batches);
  for (FusedGroup& batch : decision.batches) {
    if (is_member(batch[0].name.set)) sequencer_.decide(std::move(batch));
  }
  if (stuck_on_ && !sequencer_.undecided().contains(*stuck_on_)) stuck_on_.reset();
  if (decision.deadlock) sequencer_.fail_undecided(*decision.deadlock);
  if (decision.last_to_join) sequencer_.end_join(*decision.last_to_join, decision.all_leave);
  if (decision.deadlock || decision.last_to_join) start_epoch();
}

void Negotiator::start_epoch() {
  report_ = {.epoch = report_.epoch + 1};
  children_.assign(children_.size(), {});
  stuck_on_.reset();
  join_is_counted_ = false;
  asked_ = reported_ready_ = 0;
  reported_stuck_at_ = -1;
  table_.clear();
}

void Negotiator::add_own_state() {
  report_.wanted = std::max(report_.wanted, sequencer_.wanted());
  if (sequencer_.has_joined() && !std::exchange(join_is_counted_, true)) {
    add_joined({tree_.rank, sequencer_.ready(), batches_seen_ + sequencer_.ready(), sequencer_.is_leaving()});
  }
}

std::int64_t Negotiator::subtree_ready() const {
  std::int64_t ready = sequencer_.is_joining() ? all_buckets : sequencer_.ready();
  for (const Child& child : children_) ready = std::min(ready, child.ready);
  return ready;
}

std::optional<Stuck> Negotiator::subtree_stuck() const {
  if (!stuck_on_ && !join_is_counted_) return std::nullopt;
  Stuck stuck{batches_seen_};
  if (stuck_on_) stuck.waiters.push_back({tree_.rank, *stuck_on_});
  for (const Child& child : children_) {
    if (!child.stuck || child.stuck->batches_seen != batches_seen_) return std::nullopt;
    for (const Waiter& waiter : child.stuck->waiters) {
      const bool adds = stuck.waiters.empty() || (stuck.waiters.size() == 1 && stuck.waiters[0].name != waiter.name);
      if (adds) stuck.waiters.push_back(waiter);
    }
  }
  return stuck;
}

void Negotiator::send_report(std::vector<Message>& outgoing) {
  const bool wants_more = report_.wanted > asked_;
  asked_ = std::max(asked_, report_.wanted);
  report_.ready = subtree_ready();
  report_.stuck = reported_stuck_at_ != batches_seen_ ? subtree_stuck() : std::nullopt;
  const bool answers = reported_ready_ < std::min(asked_, report_.ready);
  if (report_.complete.empty() && report_.joined.empty() && !wants_more && !answers && !report_.stuck) return;
  outgoing.push_back({tree_.parent(), io::encode(report_)});
  reported_ready_ = report_.ready;
  if (report_.stuck) reported_stuck_at_ = batches_seen_;
  report_.complete.clear();
  report_.joined.clear();
}

std::optional<Decision> Negotiator::make_decision() {
  std::int64_t needed = 0;  // Buckets that some rank has run already, or will.
  for (const Joined& joined : table_.joined()) needed = std::max(needed, joined.buckets);
  for (Submission& submission : report_.complete) {
    table_.account_for_joined(submission);
    needed = std::max(needed, submission.buckets_before);
  }
  report_.joined.clear();

  Decision decision{std::max(asked_, report_.wanted), released_};
  if (released_ < decision.asked || !report_.complete.empty()) {
    const std::int64_t ready = subtree_ready();
    decision.released = std::max(released_, ready == all_buckets ? needed : ready);
  }
  if (decision.released < needed) decision.asked = std::max(decision.asked, needed);
  decision.batches = form_batches(decision.released);

  const std::vector<Joined>& joined = table_.joined();
  if (std::ssize(joined) == tree_.ranks) {
    decision.released = std::max(released_, needed);
    decision.last_to_join = std::ranges::max_element(joined.rbegin(), joined.rend(), {}, &Joined::sequence)->rank;
    decision.all_leave = std::ranges::all_of(joined, &Joined::shuts_down);
    return decision;
  }
  if (!decision.batches.empty() || decision.asked > asked_ || decision.released > released_) return decision;
  decision.deadlock = find_deadlock();
  return decision.deadlock ? std::optional(std::move(decision)) : std::nullopt;
}

std::optional<std::string> Negotiator::find_deadlock() const {
  const std::optional<Stuck> stuck = subtree_stuck();
  if (!stuck || stuck->waiters.empty()) return std::nullopt;
  const Waiter& first = stuck->waiters.front();
  const Waiter& second = stuck->waiters.back();
  if (first.name == second.name) {
    return fmt::format(
        "some ranks wait for {} before gradients that others sent before submitting it. Submit it at the same "
        "point of the step on all ranks",
        describe(first.name));
  }
  return fmt::format(
      "the ranks wait for different collectives: {} for {}, but {} for {}. Give a collective one name on all ranks, "
      "and submit it on each before waiting for another",
      names_(first.rank), describe(first.name), names_(second.rank), describe(second.name));
}

std::vector<FusedGroup> Negotiator::form_batches(std::int64_t released) {
  struct Open {
    std::size_t batch;
    std::int64_t bytes;
  };
  std::vector<FusedGroup> batches;
  std::vector<Open> open;
  for (Submission& submission : std::exchange(report_.complete, {})) {
    if (submission.buckets_before > released) {
      report_.complete.push_back(std::move(submission));
      continue;
    }
    const Signature& signature = submission.signature;
    const bool reduces = signature.collective == Collective::all_reduce && submission.error.empty();
    const std::int64_t bytes = reduces ? signature.wire_bytes() : 0;
    const bool fuses = reduces && !signature.travels_alone && !is_adasum(signature.arithmetic.op) &&
                       bytes <= (signature.on_gpu ? limits_.gpu_tensor_bytes : limits_.host_tensor_bytes);
    const auto fitting = std::ranges::find_if(open, [&](const Open& each) {
      const Submission& first = batches[each.batch][0];
      return fuses && each.bytes + bytes <= limits_.batch_bytes && first.name.set == submission.name.set &&
             first.signature.on_gpu == signature.on_gpu && first.signature.arithmetic == signature.arithmetic;
    });
    if (fitting != open.end()) {
      fitting->bytes += bytes;
      batches[fitting->batch].push_back(std::move(submission));
      continue;
    }
    if (fuses) open.push_back({batches.size(), bytes});
    batches.emplace_back().push_back(std::move(submission));
  }
  return batches;
}

}  // namespace ringfuse::comm
