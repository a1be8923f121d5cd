#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/engine.hpp>
#include <ringfuse/comm/ring.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {
namespace {

Settings describe(const FusionPlan& plan, const Device& device, std::int64_t scalar_count) {
  Settings settings{{"the device", device.kind()},
                    {"the wire type", std::string(name_of(plan.options().wire))},
                    {"the bytes in a bucket", std::to_string(plan.options().bucket_bytes)},
                    {"the bytes in the first bucket", std::to_string(plan.options().first_bucket_bytes)},
                    {"the number of step scalars", std::to_string(scalar_count)}};
  for (const TensorSpec& tensor : plan.tensors()) settings.emplace_back(tensor.name, to_string(tensor.shape));
  return settings;
}

}  // namespace

Engine::Engine(World& world, Device& device, FusionPlan plan, std::int64_t scalar_count)
    : plan_(std::move(plan)), tracker_(plan_), compute_(device.compute_stream()) {
  world.require_same(describe(plan_, device, scalar_count));
  gradients_ = Tensor::zeros(device, {plan_.size()});  // The padding stays zero.
  scalars_ = Tensor::zeros(device, {scalar_count});
  if (world.size() == 1) return;

  for (const FusionPlan::Bucket& bucket : plan_.buckets()) {
    reductions_.push_back({gradients_.rows(bucket.elements), plan_.options().wire, device.make_event()});
  }
  reductions_.push_back({scalars_, DType::fp32, device.make_event()});
  stream_ = device.make_side_stream();
  reduced_ = device.make_event();
  reducer_ = make_ring_reducer(world.duplicate_transport(), world.topology().ring_order(), device, *stream_);
  thread_ = std::thread(&Engine::serve, this);
}

Engine::~Engine() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  launched_changed_.notify_one();
  thread_.join();
}

void Engine::mark_ready(std::size_t tensor) {
  const std::size_t before = tracker_.launchable();
  tracker_.mark_ready(tensor);
  if (reducer_ && tracker_.launchable() > before) launch_up_to(tracker_.launchable());
}

void Engine::launch_up_to(std::size_t count) {
  {
    const std::scoped_lock lock(mutex_);
    // Recorded before the thread learns of it: a wait on an event that is not yet recorded would wait for nothing.
    for (; launched_ < count; ++launched_) compute_.record(*reductions_[launched_].ready);
  }
  launched_changed_.notify_one();
}

void Engine::finish_step() {
  for (std::size_t tensor = 0; tensor < plan_.tensors().size(); ++tensor) {
    if (!is_ready(tensor))
      throw Error(fmt::format("the step ended without a gradient for {}", plan_.tensors()[tensor].name));
  }
  tracker_.start_step();
  if (!reducer_) return;

  launch_up_to(reductions_.size());
  std::unique_lock lock(mutex_);
  step_ended_.wait(lock, [this] { return launched_ == 0 || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  compute_.wait(*reduced_);
}

void Engine::serve() {
  try {
    while (serve_step()) step_ended_.notify_one();
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    step_ended_.notify_one();
  }
}

/// Returns false if the engine is stopping.
bool Engine::serve_step() {
  using Progress = Reducer::Progress;
  std::size_t started = 0;
  Progress progress = Progress::finished;
  Backoff backoff;
  while (started < reductions_.size() || progress != Progress::finished) {
    // Once everything is launched the caller only waits for us, and its core is ours.
    const auto pause = progress == Progress::waiting ? backoff.pause(/*urgent=*/started == reductions_.size())
                                                     : Backoff::Clock::duration::zero();
    if (progress == Progress::waiting && pause == pause.zero()) std::this_thread::yield();

    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return stopping_ || launched_ > started; };
    if (progress == Progress::finished) {
      launched_changed_.wait(lock, has_news);
    } else if (pause > pause.zero()) {
      launched_changed_.wait_for(lock, pause, has_news);
    }
    if (stopping_) return false;
    const std::size_t launched = launched_;
    lock.unlock();

    const bool starts = launched > started;
    for (; started < launched; ++started) {
      stream_->wait(*reductions_[started].ready);
      reducer_->start(reductions_[started].values, reductions_[started].wire);
    }
    progress = reducer_->poll();
    if (starts || progress == Progress::moved) backoff.reset();
  }
  stream_->record(*reduced_);
  const std::scoped_lock lock(mutex_);
  launched_ = 0;
  return true;
}

}  // namespace ringfuse::comm
