#include <algorithm>
#include <utility>

#include <ringfuse/comm/negotiation/sequencer.hpp>

namespace ringfuse::comm {

using Kind = ScheduledOp::Kind;

void Sequencer::set_ready(std::int64_t buckets) {
  ready_ = buckets;
  commit();
}

void Sequencer::commit() {
  if (undecided_.empty()) committed_ = std::max(committed_, ready_);
}

const Submission& Sequencer::submit(Submission submission) {
  submission.buckets_before = committed_;
  Name name = submission.name;
  return undecided_.emplace(std::move(name), std::move(submission)).first->second;
}

void Sequencer::release(std::int64_t buckets) { committed_ = std::max(committed_, buckets); }

void Sequencer::decide(FusedGroup batch) {
  // A rank that has joined has submitted none of the entries. Any other member has submitted all of them.
  const bool sends_zeros = !undecided_.contains(batch[0].name);
  for (const Submission& entry : batch) undecided_.erase(entry.name);
  queue_.emplace_back(committed_, ScheduledOp{Kind::fused_group, 0, sends_zeros, std::move(batch)});
  commit();
}

void Sequencer::fail_undecided(const std::string& error) {
  for (const auto& [name, submission] : std::exchange(undecided_, {})) {
    queue_.emplace_front(0,
                         ScheduledOp{.kind = Kind::fused_group, .entries = {Submission{.name = name, .error = error}}});
  }
  commit();
}

void Sequencer::end_join(int last_rank, bool all_leave) {
  queue_.emplace_back(committed_, ScheduledOp{Kind::end_of_join, last_rank});
  joining_ = false;
  leaving_ = leaving_ && !all_leave;
}

std::optional<ScheduledOp> Sequencer::next() {
  if (!queue_.empty() && queue_.front().first <= started_) {
    std::optional<ScheduledOp> scheduled(std::move(queue_.front().second));
    queue_.pop_front();
    if (scheduled->kind == Kind::end_of_join) ready_ = started_;
    return scheduled;
  }
  if (started_ == committed_) return std::nullopt;
  if (started_ < ready_) return ScheduledOp{Kind::bucket, started_++};
  const bool sends_zeros = joining_ || (!queue_.empty() && queue_.back().second.kind == Kind::end_of_join);
  return sends_zeros ? std::optional(ScheduledOp{Kind::bucket, started_++, true}) : std::nullopt;
}

std::int64_t Sequencer::wanted() const {
  if (joining_) return all_buckets;
  return ready_ > committed_ ? ready_ : 0;
}

}  // namespace ringfuse::comm
