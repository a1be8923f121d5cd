#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/backoff.hpp>
#include <ringfuse/comm/engine.hpp>
#include <ringfuse/core/device.hpp>

namespace ringfuse::comm {
namespace {

using Progress = Reducer::Progress;

Settings describe(const FusionPlan& plan, const Device& device, std::int64_t scalar_count, Route route) {
  Settings settings{{"the device", device.kind()},
                    {"the transport", route == Route::mpi ? "MPI" : "NCCL"},
                    {"the wire type", std::string(name_of(plan.options().wire))},
                    {"the bytes in a bucket", std::to_string(plan.options().bucket_bytes)},
                    {"the bytes in the first bucket", std::to_string(plan.options().first_bucket_bytes)},
                    {"the number of step scalars", std::to_string(scalar_count)}};
  for (const TensorSpec& tensor : plan.tensors()) settings.emplace_back(tensor.name, to_string(tensor.shape));
  return settings;
}

}  // namespace

Engine::Engine(World& world, Device& device, FusionPlan plan, std::int64_t scalar_count, Route route)
    : plan_(std::move(plan)), tracker_(plan_), compute_(device.compute_stream()) {
  world.require_same(describe(plan_, device, scalar_count, route));
  gradients_ = Tensor::zeros(device, {plan_.size()});  // The padding stays zero.
  scalars_ = Tensor::zeros(device, {scalar_count});
  if (world.size() == 1) return;

  const auto add = [&](const Tensor& values, DType wire) {
    reductions_.push_back({values.data<float>(), values.size(), wire, ready_.emplace_back(device.make_event()).get()});
  };
  for (const FusionPlan::Bucket& bucket : plan_.buckets()) add(gradients_.rows(bucket.elements), plan_.options().wire);
  add(scalars_, DType::fp32);
  stream_ = device.make_side_stream();
  reduced_ = device.make_event();
  reducer_ = open_route(route, world, device, *stream_, reductions_);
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
  if (!reductions_.empty() && tracker_.launchable() > before) launch_up_to(tracker_.launchable());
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
  if (reductions_.empty()) return;

  launch_up_to(reductions_.size());
  std::unique_lock lock(mutex_);
  step_ended_.wait(lock, [this] { return launched_ == 0 || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  compute_.wait(*reduced_);
}

void Engine::check() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Engine::serve() {
  try {
    for (Progress progress = Progress::finished; serve_step(progress);) step_ended_.notify_one();
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    step_ended_.notify_one();
  }
  // This frees a caller that waits on the device for a reduction that will never end. By then it can learn why.
  reducer_.reset();
}

/// Returns false if the engine is stopping.
bool Engine::serve_step(Progress& progress) {
  std::size_t started = 0;
  Backoff backoff;
  while (started < reductions_.size() || progress == Progress::waiting || progress == Progress::moved) {
    const std::optional<std::size_t> launched = await_work(progress, started, backoff);
    if (!launched) return false;
    const bool starts = *launched > started;
    for (; started < *launched; ++started) reducer_->start(reductions_[started]);
    progress = reducer_->poll();
    if (starts || progress == Progress::moved) backoff.reset();
  }
  stream_->record(*reduced_);
  const std::scoped_lock lock(mutex_);
  launched_ = 0;
  return true;
}

/// Pauses until the reducer is due for a poll or the caller has launched more. Returns how many reductions it has
/// launched; nothing if the engine is stopping.
std::optional<std::size_t> Engine::await_work(Progress progress, std::size_t started, const Backoff& backoff) {
  Backoff::Clock::duration pause{};
  if (progress == Progress::queued) pause = std::chrono::milliseconds(5);
  if (progress == Progress::waiting) {
    // Once everything is launched the caller only waits for us, and its core is ours.
    pause = backoff.pause(/*urgent=*/started == reductions_.size());
    if (pause.count() == 0) std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  const auto has_news = [&] { return stopping_ || launched_ > started; };
  if (progress == Progress::finished) launched_changed_.wait(lock, has_news);
  if (pause.count() > 0) launched_changed_.wait_for(lock, pause, has_news);
  return stopping_ ? std::nullopt : std::optional(launched_);
}

}  // namespace ringfuse::comm
