#include <algorithm>
#include <utility>

#include <ringfuse/comm/profile/step_clock.hpp>

namespace ringfuse::comm {

void StepClock::begin_step(bool is_sampled) {
  ++step_;
  is_sampled_ = is_sampled;
  full_buckets_ = 0;
  read_through(step_ - 3);
  if (marks_.empty()) mark(is_sampled ? Phase::input : Phase::unsampled);
  enter(Phase::input);
}

Phase StepClock::enter(Phase phase) {
  if (marks_.empty()) return phase_;
  constexpr std::array names{"input", "forward", "backward", "exchange", "optimizer", "checkpoint", "other"};
  timeline_.enter(names.at(static_cast<std::size_t>(phase)));
  const Phase counted = is_sampled_ || phase == Phase::checkpoint ? phase : Phase::unsampled;
  if (counted != marks_.back().phase) mark(counted);
  return std::exchange(phase_, phase);
}

void StepClock::note_full_buckets(std::size_t count) {
  if (marks_.empty() || !is_sampled_ || count <= full_buckets_) return;
  full_buckets_ = count;
  mark(phase_);
}

void StepClock::mark(Phase phase) {
  if (spare_events_.empty()) spare_events_.push_back(device_.make_timed_event());
  device_.compute_stream().record(*spare_events_.back());
  marks_.push_back({std::move(spare_events_.back()), step_, phase, full_buckets_});
  spare_events_.pop_back();
}

void StepClock::read_through(std::int64_t step) {
  for (; marks_.size() > 1 && marks_[1].step <= step; marks_.pop_front()) {
    Mark& first = marks_[0];
    const double seconds = marks_[1].event->seconds_since(*first.event);
    reading_.seconds.at(static_cast<std::size_t>(first.phase)) += seconds;
    ++reading_.marks;
    if (first.phase == Phase::exchange) exchange_seconds_ += seconds;
    if (first.phase == Phase::backward) {
      lead_times_.resize(std::max(lead_times_.size(), first.full_buckets));
      for (std::size_t bucket = 0; bucket < first.full_buckets; ++bucket) lead_times_[bucket] += seconds;
    }
    if (marks_[1].phase == Phase::optimizer) finish_step_reading();
    spare_events_.push_back(std::move(first.event));
  }
}

void StepClock::finish_step_reading() {
  reading_.exchanges.push_back(std::exchange(exchange_seconds_, 0));
  reading_.lead_times.resize(std::max(reading_.lead_times.size(), lead_times_.size()));
  for (std::size_t bucket = 0; bucket < lead_times_.size(); ++bucket)
    reading_.lead_times[bucket] += std::exchange(lead_times_[bucket], 0);
}

void StepClock::stop() {
  if (marks_.empty()) return;
  mark(Phase::other);
  marks_.back().event->synchronize();
  read_through(step_);
  spare_events_.push_back(std::move(marks_.back().event));
  marks_.clear();
}

StepClock::Reading StepClock::take() { return std::exchange(reading_, {}); }

void StepClock::reserve(std::size_t marks_per_step) {
  while (spare_events_.size() < 4 * marks_per_step) spare_events_.push_back(device_.make_timed_event());
}

}  // namespace ringfuse::comm
