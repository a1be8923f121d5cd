#include <algorithm>
#include <utility>

#include <ringfuse/comm/profile/core_wait.hpp>
#include <ringfuse/comm/profile/step_clock.hpp>

namespace ringfuse::comm {

void StepClock::begin_step(bool is_sampled, Phase first) {
  const std::scoped_lock lock(mutex_);
  logs_transfers_ = ++step_ <= last_logged_step_;
  const bool was_sampled = is_sampled_.exchange(is_sampled || logs_transfers_);
  full_buckets_ = 0;
  read_through(step_ - 3);
  if (marks_.empty() || was_sampled || is_sampled_) mark(is_sampled_ ? first : Phase::unsampled);
  enter_locked(first);
}

Phase StepClock::enter(Phase phase) {
  const std::scoped_lock lock(mutex_);
  return enter_locked(phase);
}

Phase StepClock::enter_locked(Phase phase) {
  if (marks_.empty()) return phase_;
  constexpr std::array names{"input", "forward", "backward", "exchange", "optimizer", "checkpoint", "other"};
  timeline_.enter(names.at(static_cast<std::size_t>(phase)));
  const Phase counted = is_sampled_ || phase == Phase::checkpoint ? phase : Phase::unsampled;
  if (counted != marks_.back().phase) mark(counted);
  if (core_wait_ != nullptr && (counted == Phase::exchange) != core_wait_before_exchange_.has_value()) {
    const double now = core_wait_->seconds();
    reading_.core_wait_in_exchange += now - core_wait_before_exchange_.value_or(now);
    core_wait_before_exchange_ = counted == Phase::exchange ? std::optional(now) : std::nullopt;
  }
  return std::exchange(phase_, phase);
}

void StepClock::note_full_buckets(std::size_t count) {
  const std::scoped_lock lock(mutex_);
  if (marks_.empty() || !is_sampled_ || count <= full_buckets_) return;
  full_buckets_ = count;
  mark(phase_);
}

void StepClock::mark(Phase phase) {
  if (spare_events_.empty()) spare_events_.push_back(device_->make_timed_event());
  device_->compute_stream().record(*spare_events_.back());
  marks_.push_back({std::move(spare_events_.back()), step_, is_sampled_, phase, full_buckets_});
  spare_events_.pop_back();
}

void StepClock::read_through(std::int64_t step) {
  for (; marks_.size() > 1 && marks_[1].step <= step; marks_.pop_front()) {
    Mark& first = marks_[0];
    // Nothing else keeps PyTorch's host from running further ahead of its GPU.
    if (!marks_[1].event->done()) marks_[1].event->synchronize();
    const double seconds = marks_[1].event->seconds_since(*first.event);
    reading_.seconds.at(static_cast<std::size_t>(first.phase)) += seconds;
    ++reading_.marks;
    for (const TransferLog::Note& note : first.notes) transfers_.set_time(note, seconds_outside_exchange_);
    const bool is_logged = first.step >= first_logged_step_ && first.step <= last_logged_step_;
    if (is_logged) transfers_.set_start(first.step, seconds_outside_exchange_);
    (first.phase == Phase::exchange ? exchange_seconds_ : seconds_outside_exchange_) += seconds;
    if (first.phase == Phase::backward) {
      lead_times_.resize(std::max(lead_times_.size(), first.full_buckets));
      for (std::size_t bucket = 0; bucket < first.full_buckets; ++bucket) lead_times_[bucket] += seconds;
    }
    if (marks_[1].step != first.step) {
      if (is_logged) transfers_.set_start(marks_[1].step, seconds_outside_exchange_);
      // A step that was stopped and resumed ends twice.
      if (first.is_sampled && std::exchange(last_read_step_, first.step) < first.step) finish_step_reading();
    }
    spare_events_.push_back(std::move(first.event));
  }
}

void StepClock::finish_step_reading() {
  reading_.exchanges.push_back(std::exchange(exchange_seconds_, 0));
  reading_.lead_times.resize(std::max(reading_.lead_times.size(), lead_times_.size()));
  for (std::size_t bucket = 0; bucket < lead_times_.size(); ++bucket)
    reading_.lead_times[bucket] += std::exchange(lead_times_[bucket], 0);
}

void StepClock::read_all() {
  marks_.back().event->synchronize();
  read_through(marks_.back().step);
  spare_events_.push_back(std::move(marks_.back().event));
  marks_.clear();
}

void StepClock::stop() {
  const std::scoped_lock lock(mutex_);
  if (marks_.empty()) return;
  mark(Phase::other);
  ++marks_.back().step;
  read_all();
}

void StepClock::stop_before_step() {
  const std::scoped_lock lock(mutex_);
  while (marks_.size() > 1 && marks_[marks_.size() - 2].step == step_) marks_.pop_back();
  if (!marks_.empty()) read_all();
}

void StepClock::resume() {
  const std::scoped_lock lock(mutex_);
  mark(is_sampled_ ? Phase::other : Phase::unsampled);
}

StepClock::Reading StepClock::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(reading_, {});
}

void StepClock::reserve(std::size_t marks_per_step) {
  const std::scoped_lock lock(mutex_);
  while (spare_events_.size() < 4 * marks_per_step) spare_events_.push_back(device_->make_timed_event());
}

void StepClock::move_to(Device& device) {
  const std::scoped_lock lock(mutex_);
  const std::optional<Phase> counted = marks_.empty() ? std::nullopt : std::optional(marks_.back().phase);
  if (counted) {
    mark(*counted);
    read_all();
  }
  spare_events_.clear();
  device_ = &device;
  if (counted) mark(*counted);
}

void StepClock::split_core_wait(const CoreWait* meter) {
  const std::scoped_lock lock(mutex_);
  core_wait_ = meter;
  core_wait_before_exchange_.reset();
}

void StepClock::log_transfers(std::int64_t steps) {
  const std::scoped_lock lock(mutex_);
  transfers_ = {};
  first_logged_step_ = step_ + 1;
  last_logged_step_ = step_ + steps;
}

void StepClock::note_submitted(const void* key, Transfer transfer) {
  const std::scoped_lock lock(mutex_);
  if (!logs_transfers_ || marks_.empty()) return;
  mark(phase_);
  transfer.is_in_forward = phase_ == Phase::forward;
  marks_.back().notes = {transfers_.submit(key, step_, std::move(transfer))};
}

void StepClock::note_needed(const void* key) {
  if (!logs_transfers()) return;
  const std::scoped_lock lock(mutex_);
  std::vector<TransferLog::Note> notes = transfers_.wait_for(key);
  if (notes.empty() || marks_.empty()) return;
  mark(phase_);
  marks_.back().notes = std::move(notes);
}

std::vector<Transfer> StepClock::typical_transfers() {
  const std::scoped_lock lock(mutex_);
  return transfers_.typical_step();
}

}  // namespace ringfuse::comm
