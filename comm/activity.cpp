#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/activity.hpp>
#include <ringfuse/core/io/storage.hpp>

namespace ringfuse::comm {

bool is_likelier_cause(const Awaited& first, const Awaited& second) {
  return std::tie(first.kind, first.number) < std::tie(second.kind, second.number);
}

void Activity::enter(const char* phase) {
  phase_.store(phase, std::memory_order_relaxed);
  note_progress();
}

void Activity::start_step(std::int64_t step) {
  step_.store(step, std::memory_order_relaxed);
  note_progress();
}

void Activity::allow_waits_of(double seconds) {
  const std::scoped_lock lock(mutex_);
  longest_wait_ = std::max(longest_wait_.load(), seconds);
}

Activity::Scope Activity::enter_long_phase(const char* phase) {
  enter(phase);
  return Scope(long_phases_);
}

Activity::Scope Activity::enter_blocking_call() {
  ++calls_;
  note_progress();
  return Scope(calling_);
}

void Activity::add_reporter(WaitReporter& reporter) {
  const std::scoped_lock lock(mutex_);
  reporters_.push_back(&reporter);
}

void Activity::remove_reporter(WaitReporter& reporter) {
  const std::scoped_lock lock(mutex_);
  std::replace(reporters_.begin(), reporters_.end(), &reporter, static_cast<WaitReporter*>(nullptr));
}

Activity::Snapshot Activity::snapshot() {
  Snapshot snapshot{progress_, step_, phase_.load(), long_phases_ > 0, polling_ + calling_ + waiting_for_device_ > 0};
  snapshot.longest_wait = longest_wait_;
  if (expecting_progress_ > 0) snapshot.awaited = {.kind = Awaited::Kind::own_work};
  if (waiting_for_device_ > 0) snapshot.awaited = {.description = "the work on the device"};
  if (calling_ > 0) {
    snapshot.awaited = {Awaited::Kind::call, calls_, {}, fmt::format("the collective that ends {}", snapshot.phase)};
  }
  if (const std::optional<io::PendingCall> call = io::longest_call(); call && call->seconds > 0.5)
    snapshot.phase += fmt::format(" ({} has not returned)", call->description);
  const std::scoped_lock lock(mutex_);
  for (int index = 0; index < std::ssize(reporters_); ++index) {
    std::optional<Awaited> awaited = reporters_[index] != nullptr ? reporters_[index]->awaited() : std::nullopt;
    if (!awaited || (snapshot.awaited && is_likelier_cause(*snapshot.awaited, *awaited))) continue;
    awaited->reporter = index;
    snapshot.awaited = std::move(awaited);
  }
  return snapshot;
}

std::optional<std::string> Activity::find_missing(const Awaited& awaited) {
  if (awaited.kind >= Awaited::Kind::transfer) return std::nullopt;
  if (awaited.kind == Awaited::Kind::call) {
    return calls_ < awaited.number ? std::optional(awaited.description) : std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  const bool is_registered = awaited.reporter < std::ssize(reporters_) && reporters_[awaited.reporter] != nullptr;
  return is_registered ? reporters_[awaited.reporter]->find_missing(awaited) : awaited.description;
}

}  // namespace ringfuse::comm
