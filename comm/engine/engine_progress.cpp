#include <utility>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/watchdog/file_use.hpp>

// How the engine moves on: who drives it, when its thread sleeps, and how turns start and end.

namespace ringfuse::comm {
namespace {

using namespace std::chrono_literals;

/// A turn that was given up, with all that its messages point to.
struct Abandoned {
  std::shared_ptr<void> backends;
  Operations operations;
  Tensor gradients;
  Task task;
};

void end(Operation& operation, const std::exception_ptr& error) {
  operation.error = error;
  operation.has_ended.store(true, std::memory_order_release);
}

}  // namespace

Engine::Pace Engine::pace() const {
  if (failure_) return Pace::idle;
  if (has_news_) return Pace::at_once;
  if (turn_ || is_sending_ || !negotiator_.sequencer().is_idle()) return Pace::waiting;
  if (device_is_busy_) return Pace::watching_device;
  return negotiator_.must_listen() ? Pace::listening : Pace::idle;
}

/// A thread that is about to poll is left to it. So a burst of submissions costs one wake-up, and makes few batches.
void Engine::wake_thread(std::unique_lock<std::mutex>& state) {
  const bool wakes = drivers_ == 0 && pace() != Pace::idle && std::exchange(thread_rests_, false);
  state.unlock();
  if (wakes) changed_.notify_one();
}

void Engine::serve() {
  FileUse::ignore_this_thread();
  Backoff backoff;
  std::unique_lock state(state_);
  while (!stopping_) {
    thread_rests_ = drivers_ > 0 || pace() == Pace::idle;
    if (thread_rests_) {
      changed_.wait(state);
      backoff.reset();
      continue;
    }
    state.unlock();
    const bool moved = advance();
    state.lock();
    if (moved) backoff.reset();
    // In the middle of a transfer, the other rank's next piece is often microseconds away.
    if (moved || stopping_ || (turn_ && backoff.idle_time() < 20us)) continue;
    const Pace now = pace();
    const Backoff::Clock::duration pause = now == Pace::watching_device ? 1ms
                                           : now == Pace::listening     ? backoff.pause_while_listening()
                                           : now == Pace::waiting       ? backoff.pause(/*urgent=*/false)
                                                                        : 0ms;
    thread_rests_ = pause >= 200us;
    if (pause > 0ms) changed_.wait_for(state, pause);
  }
}

void Engine::drive_until(const std::function<bool()>& is_over, const Name* name) {
  const Activity::Scope polling = world_.activity().poll();
  std::unique_lock state(state_);
  ++drivers_;
  for (Backoff backoff; !is_over() && !failure_;) {
    if (backoff.idle_time() > options_.patience) declare_stuck(name);
    state.unlock();
    if (advance()) {
      backoff.reset();
    } else {
      backoff.wait();
    }
    state.lock();
  }
  --drivers_;
  wake_thread(state);
}

void Engine::declare_stuck(const Name* awaited) {
  // While another thread waits, the main one may well be busy with a long backward pass.
  if (std::this_thread::get_id() != main_thread_) return;
  const Sequencer& sequencer = negotiator_.sequencer();
  if (sequencer.is_joining() && !sequencer.undecided().empty()) awaited = &sequencer.undecided().begin()->first;
  if (awaited != nullptr) negotiator_.declare_stuck(*awaited);
}

bool Engine::advance() {
  const std::scoped_lock drive(drive_);
  if (has_failed_) return false;
  try {
    const bool ran = run_turns();
    if (negotiate(/*listens=*/!ran) || ran) return true;
    if (!device_is_busy_ || dispatcher_->poll_device()) return false;
    const std::scoped_lock state(state_);
    device_is_busy_ = false;
    bucket_on_device_.reset();
  } catch (...) {
    fail(std::current_exception());
  }
  return true;
}

bool Engine::run_turns() {
  bool moved = false;
  while (turn_ || start_turn()) {
    const Progress progress = task_ ? task_.poll() : Progress::done;
    if (progress == Progress::none) break;
    moved = true;
    world_.activity().note_progress();
    if (progress != Progress::done) break;
    end_turn();
  }
  return moved;
}

bool Engine::negotiate(bool listens) {
  if (listens) mailbox_->exchange(outgoing_, incoming_);
  std::unique_lock state(state_);
  const bool had_news = std::exchange(has_news_, false) || !incoming_.empty();
  negotiator_.exchange(incoming_, outgoing_);
  incoming_.clear();
  if (!outgoing_.empty()) {
    state.unlock();
    mailbox_->exchange(outgoing_, incoming_);
    state.lock();
  }
  is_sending_ = !outgoing_.empty() || !incoming_.empty() || mailbox_->is_sending();
  return had_news;
}

bool Engine::start_turn() {
  std::unique_lock state(state_);
  turn_ = negotiator_.next();
  if (!turn_) return false;
  if (turn_->kind == Turn::Kind::bucket) {
    if (cycle_ == nullptr) throw Error("the other ranks exchange gradients that this one has let go of");
    const BucketCycle::Bucket& next = bucket(turn_->number);
    state.unlock();
    task_ = turn_->stands_in ? dispatcher_->stand_in_for_bucket(next.work)
                             : dispatcher_->run_bucket(next.work, *next.ready, next.description);
  } else if (turn_->kind == Turn::Kind::batch) {
    for (const Submission& entry : turn_->entries) {
      if (!turn_->stands_in) running_.push_back(operations_.at(entry.name));
    }
    state.unlock();
    if (!turn_->entries[0].error.empty()) return true;
    task_ = turn_->stands_in ? dispatcher_->stand_in_for_named(turn_->entries) : dispatcher_->run_named(running_);
  }
  return true;
}

void Engine::end_turn() {
  task_ = {};
  Operations ended;  // Their memory is let go of outside the lock.
  const std::scoped_lock state(state_);
  ended.swap(running_);
  device_is_busy_ = dispatcher_->device_is_busy();
  if (turn_->kind == Turn::Kind::bucket) {
    buckets_run_ = turn_->number + 1;
    if (device_is_busy_) bucket_on_device_ = turn_->number;
  } else if (turn_->kind == Turn::Kind::batch) {
    const std::string& error = turn_->entries[0].error;
    for (const auto& operation : ended) {
      operations_.erase(operation->name);
      end(*operation, error.empty() ? nullptr : std::make_exception_ptr(JobError(error, /*bad_input=*/true)));
    }
  } else {
    last_to_join_ = static_cast<int>(turn_->number);
  }
  turn_.reset();
}

void Engine::fail(const std::exception_ptr& error) {
  std::unique_lock state(state_);
  if (!failure_) failure_ = error;
  has_failed_ = true;
  state.unlock();
  // This frees a caller that waits on the device for work that will never end. By then it can learn why.
  const std::shared_ptr<void> backends = dispatcher_->abort();
  state.lock();
  if (task_) {
    const Tensor gradients = turn_->kind == Turn::Kind::bucket ? bucket(turn_->number).values : Tensor();
    transport_->keep_alive(std::make_shared<Abandoned>(Abandoned{backends, running_, gradients, std::move(task_)}));
  }
  for (const auto& [name, operation] : operations_) end(*operation, failure_);
  operations_.clear();
}

}  // namespace ringfuse::comm
