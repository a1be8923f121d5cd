#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/activity.hpp>
#include <ringfuse/core/io/storage.hpp>

namespace ringfuse::comm {

bool explains_more(const Awaited& first, const Awaited& second) {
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

Activity::Scope Activity::take_long(const char* phase) {
  enter(phase);
  return Scope(excused_);
}

Activity::Scope Activity::make_call() {
  ++calls_;
  note_progress();
  return Scope(calling_);
}

void Activity::add(Witness& witness) {
  const std::scoped_lock lock(mutex_);
  witnesses_.push_back(&witness);
}

void Activity::remove(Witness& witness) {
  const std::scoped_lock lock(mutex_);
  std::replace(witnesses_.begin(), witnesses_.end(), &witness, static_cast<Witness*>(nullptr));
}

Activity::Snapshot Activity::snapshot() {
  Snapshot snapshot{progress_, step_, phase_.load(), excused_ > 0, polling_ + calling_ + waiting_for_device_ > 0};
  if (on_duty_ > 0) snapshot.awaited = {.kind = Awaited::Kind::own_work};
  if (waiting_for_device_ > 0) snapshot.awaited = {.description = "the work on the device"};
  if (calling_ > 0) {
    snapshot.awaited = {Awaited::Kind::call, calls_, {}, fmt::format("the collective that ends {}", snapshot.phase)};
  }
  if (const std::optional<io::PendingCall> call = io::longest_call(); call && call->seconds > 0.5)
    snapshot.phase += fmt::format(" ({} has not returned)", call->description);
  const std::scoped_lock lock(mutex_);
  for (int index = 0; index < std::ssize(witnesses_); ++index) {
    std::optional<Awaited> awaited = witnesses_[index] != nullptr ? witnesses_[index]->awaited() : std::nullopt;
    if (!awaited || (snapshot.awaited && explains_more(*snapshot.awaited, *awaited))) continue;
    awaited->witness = index;
    snapshot.awaited = std::move(awaited);
  }
  return snapshot;
}

std::optional<std::string> Activity::missing_for(const Awaited& awaited) {
  if (awaited.kind >= Awaited::Kind::transfer) return std::nullopt;
  if (awaited.kind == Awaited::Kind::call) {
    return calls_ < awaited.number ? std::optional(awaited.description) : std::nullopt;
  }
  const std::scoped_lock lock(mutex_);
  const bool is_there = awaited.witness < std::ssize(witnesses_) && witnesses_[awaited.witness] != nullptr;
  return is_there ? witnesses_[awaited.witness]->missing_for(awaited) : awaited.description;
}

}  // namespace ringfuse::comm
