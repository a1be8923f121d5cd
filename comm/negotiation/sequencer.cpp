#include <algorithm>
#include <utility>

#include <ringfuse/comm/negotiation/sequencer.hpp>

namespace ringfuse::comm {

using Kind = Turn::Kind;

void Sequencer::set_ready(std::int64_t buckets) {
  ready_ = buckets;
  commit();
}

void Sequencer::commit() {
  if (undecided_.empty()) committed_ = std::max(committed_, ready_);
}

const Submission& Sequencer::submit(Submission submission) {
  submission.place = committed_;
  Name name = submission.name;
  return undecided_.emplace(std::move(name), std::move(submission)).first->second;
}

void Sequencer::release(std::int64_t buckets) { committed_ = std::max(committed_, buckets); }

void Sequencer::decide(Batch batch) {
  // A rank that has joined has submitted none of the entries, and any other all of them.
  const bool stands_in = !undecided_.contains(batch[0].name);
  for (const Submission& entry : batch) undecided_.erase(entry.name);
  queue_.emplace_back(committed_, Turn{Kind::batch, 0, stands_in, std::move(batch)});
  commit();
}

void Sequencer::fail_undecided(const std::string& error) {
  for (const auto& [name, submission] : std::exchange(undecided_, {})) {
    queue_.emplace_front(0, Turn{.kind = Kind::batch, .entries = {Submission{.name = name, .error = error}}});
  }
  commit();
}

void Sequencer::end_join(int last_rank, bool all_leave) {
  queue_.emplace_back(committed_, Turn{Kind::end_of_join, last_rank});
  joining_ = false;
  leaving_ = leaving_ && !all_leave;
}

std::optional<Turn> Sequencer::next() {
  if (!queue_.empty() && queue_.front().first <= started_) {
    std::optional<Turn> turn(std::move(queue_.front().second));
    queue_.pop_front();
    if (turn->kind == Kind::end_of_join) ready_ = started_;
    return turn;
  }
  if (started_ == committed_) return std::nullopt;
  if (started_ < ready_) return Turn{Kind::bucket, started_++};
  const bool stands_in = joining_ || (!queue_.empty() && queue_.back().second.kind == Kind::end_of_join);
  return stands_in ? std::optional(Turn{Kind::bucket, started_++, true}) : std::nullopt;
}

std::int64_t Sequencer::wanted() const {
  if (joining_) return all_buckets;
  return ready_ > committed_ ? ready_ : 0;
}

}  // namespace ringfuse::comm
