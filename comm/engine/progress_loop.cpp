#include <utility>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/groups/groups.hpp>
#include <ringfuse/comm/watchdog/io_counters.hpp>

// The Engine's progress loop: it negotiates, starts the next collective and polls it. The background thread runs the
// loop, except while a caller waits for a result and runs it instead.

namespace ringfuse::comm {
namespace {

using namespace std::chrono_literals;

/// How often an idle rank looks for other members' queries about its groups.
constexpr Backoff::Clock::duration answering_pause = 20ms;

/// A collective that was abandoned after a failure, with all memory that its messages may still point to.
struct Abandoned {
  std::shared_ptr<void> backends;
  Operations operations;
  std::vector<Tensor> buffers;
  Task task;
};

void complete(Operation& operation, const std::exception_ptr& error) {
  operation.error = error;
  operation.has_ended.store(true, std::memory_order_release);
}

}  // namespace

Engine::PollMode Engine::poll_mode() const {
  if (failure_) return PollMode::idle;
  if (needs_negotiation_ || groups_->has_requests()) return PollMode::immediate;
  if (current_ || is_sending_ || !negotiator_.sequencer().is_idle()) return PollMode::active;
  if (groups_->has_operations() || groups_->is_sending()) return PollMode::active;
  if (device_is_busy_ || groups_->device_is_busy()) return PollMode::watching_device;
  if (negotiator_.must_listen()) return PollMode::listening;
  return groups_->is_in_use() ? PollMode::answering : PollMode::idle;
}

/// Does not wake a thread that is about to poll anyway. So a burst of submissions costs one wake-up, and fuses well.
void Engine::wake_thread(std::unique_lock<std::mutex>& state_lock) {
  const PollMode may_sleep = thread_has_alarm_ ? PollMode::answering : PollMode::idle;
  const bool wakes = waiting_callers_ == 0 && poll_mode() < may_sleep && std::exchange(thread_sleeps_, false);
  state_lock.unlock();
  if (wakes) changed_.notify_one();
}

void Engine::background_loop() {
  IoCounters::ignore_this_thread();
  Backoff backoff;
  std::unique_lock state_lock(state_mutex_);
  while (!stopping_) {
    thread_sleeps_ = waiting_callers_ > 0 || poll_mode() == PollMode::idle;
    if (thread_sleeps_) {
      thread_has_alarm_ = groups_->is_in_use() && !failure_;
      if (thread_has_alarm_) {
        changed_.wait_for(state_lock, answering_pause);
      } else {
        changed_.wait(state_lock);
      }
      backoff.reset();
      continue;
    }
    state_lock.unlock();
    const bool moved = advance();
    state_lock.lock();
    if (moved) backoff.reset();
    // During a transfer, the peer's next chunk is often only microseconds away.
    if (moved || stopping_ || ((current_ || groups_->has_operations()) && backoff.idle_time() < 20us)) continue;
    const PollMode mode = poll_mode();
    const Backoff::Clock::duration pause = mode == PollMode::watching_device ? 1ms
                                           : mode == PollMode::answering     ? answering_pause
                                           : mode == PollMode::listening     ? backoff.pause_while_listening()
                                           : mode == PollMode::active        ? backoff.pause(/*urgent=*/false)
                                                                             : 0ms;
    thread_sleeps_ = pause >= 200us;
    thread_has_alarm_ = true;
    if (pause > 0ms) changed_.wait_for(state_lock, pause);
  }
}

void Engine::progress_until(const std::function<bool()>& is_done, const Name* name) {
  const Activity::Scope polling = world_.activity().poll();
  std::unique_lock state_lock(state_mutex_);
  ++waiting_callers_;
  for (Backoff backoff; !is_done() && !failure_;) {
    if (backoff.idle_time() > options_.deadlock_timeout) declare_stuck(name);
    state_lock.unlock();
    if (advance()) {
      backoff.reset();
    } else {
      backoff.wait();
    }
    state_lock.lock();
  }
  --waiting_callers_;
  wake_thread(state_lock);
}

void Engine::declare_stuck(const Name* awaited) {
  // Only the main thread counts: while another thread waits, the main one may be busy with a long backward pass.
  if (std::this_thread::get_id() != main_thread_) return;
  const Sequencer& sequencer = negotiator_.sequencer();
  if (sequencer.is_joining() && !sequencer.undecided().empty()) awaited = &sequencer.undecided().begin()->first;
  if (awaited != nullptr) negotiator_.declare_stuck(*awaited);
}

bool Engine::advance() {
  const std::scoped_lock progress_lock(progress_mutex_);
  return advance_locked();
}

bool Engine::advance_locked() {
  if (has_failed_) return false;
  try {
    const bool groups_moved = groups_->poll();
    const bool ran = run_scheduled() || groups_moved;
    if (negotiate(/*receives=*/!ran) || ran) return true;
    if (!device_is_busy_ || dispatcher_->poll_device()) return false;
    const std::scoped_lock state_lock(state_mutex_);
    device_is_busy_ = false;
    bucket_on_device_.reset();
  } catch (...) {
    fail(std::current_exception());
  }
  return true;
}

bool Engine::run_scheduled() {
  bool moved = false;
  while (current_ || start_next()) {
    const Progress progress = task_ ? task_.poll() : Progress::done;
    if (progress == Progress::none) break;
    moved = true;
    world_.activity().note_progress();
    if (progress != Progress::done) break;
    finish_current();
  }
  return moved;
}

bool Engine::negotiate(bool receives) {
  if (receives) mailbox_->exchange(outgoing_, incoming_);
  std::unique_lock state_lock(state_mutex_);
  const bool had_updates = std::exchange(needs_negotiation_, false) || !incoming_.empty();
  negotiator_.exchange(incoming_, outgoing_);
  incoming_.clear();
  if (!outgoing_.empty()) {
    state_lock.unlock();
    mailbox_->exchange(outgoing_, incoming_);
    state_lock.lock();
  }
  is_sending_ = !outgoing_.empty() || !incoming_.empty() || mailbox_->is_sending();
  return had_updates;
}

bool Engine::start_next() {
  std::unique_lock state_lock(state_mutex_);
  current_ = negotiator_.next();
  if (!current_) return false;
  if (current_->kind == ScheduledOp::Kind::bucket) {
    if (schedule_ == nullptr)
      throw Error("the other ranks still exchange gradients, but this one has destroyed its gradient exchange");
    const BucketSchedule::Bucket& next = bucket(current_->number);
    state_lock.unlock();
    task_ = current_->sends_zeros ? dispatcher_->run_bucket_with_zeros(next.work) : dispatcher_->run_bucket(next);
  } else if (current_->kind == ScheduledOp::Kind::fused_group) {
    for (const Submission& entry : current_->entries) {
      if (!current_->sends_zeros) running_.push_back(operations_.at(entry.name));
    }
    state_lock.unlock();
    if (!current_->entries[0].error.empty()) return true;
    task_ =
        current_->sends_zeros ? dispatcher_->run_named_with_zeros(current_->entries) : dispatcher_->run_named(running_);
  }
  return true;
}

void Engine::finish_current() {
  task_ = {};
  Operations ended;  // Destroyed after the lock is released, since that may free tensors.
  const std::scoped_lock state_lock(state_mutex_);
  ended.swap(running_);
  device_is_busy_ = dispatcher_->device_is_busy();
  if (current_->kind == ScheduledOp::Kind::bucket) {
    buckets_run_ = current_->number + 1;
    if (device_is_busy_) bucket_on_device_ = current_->number;
  } else if (current_->kind == ScheduledOp::Kind::fused_group) {
    const std::string& error = current_->entries[0].error;
    for (const auto& operation : ended) {
      operations_.erase(operation->name);
      complete(*operation, error.empty() ? nullptr : std::make_exception_ptr(JobError(error, /*bad_input=*/true)));
    }
  } else {
    last_to_join_ = static_cast<int>(current_->number);
  }
  current_.reset();
}

void Engine::fail(const std::exception_ptr& error) {
  std::unique_lock state_lock(state_mutex_);
  if (!failure_) failure_ = error;
  has_failed_ = true;
  state_lock.unlock();
  // Unblocks a caller that waits on the device for work that will never end. The error is stored first, for it to read.
  const std::shared_ptr<void> backends = dispatcher_->abort();
  groups_->abort(failure_);
  state_lock.lock();
  if (task_) {
    std::vector<Tensor> buffers;
    if (current_->kind == ScheduledOp::Kind::bucket)
      buffers = {bucket(current_->number).values, bucket(current_->number).output};
    transport_->keep_alive(std::make_shared<Abandoned>(Abandoned{backends, running_, buffers, std::move(task_)}));
  }
  for (const auto& [name, operation] : operations_) complete(*operation, failure_);
  operations_.clear();
}

}  // namespace ringfuse::comm
