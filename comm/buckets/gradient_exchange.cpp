#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>

namespace ringfuse::comm {
namespace {

Settings describe(const BucketPlan& plan, std::int64_t scalar_count) {
  Settings settings{{"the wire type", std::string(name_of(plan.options().wire))},
                    {"the bytes in a bucket", std::to_string(plan.options().bucket_bytes)},
                    {"the bytes in the first bucket", std::to_string(plan.options().first_bucket_bytes)},
                    {"the number of step scalars", std::to_string(scalar_count)}};
  for (const TensorSpec& tensor : plan.tensors()) settings.emplace_back(tensor.name, to_string(tensor.shape));
  return settings;
}

}  // namespace

GradientExchange::GradientExchange(Engine& engine, BucketPlan plan, std::int64_t scalar_count)
    : engine_(engine), plan_(std::move(plan)), tracker_(plan_), serial_(engine.next_serial()) {
  engine.world().require_same(describe(plan_, scalar_count));
  const std::int64_t tensors = std::ssize(plan_.tensors());
  gradients_ = Tensor::zeros(engine.device(), {plan_.size()});  // The padding stays zero.
  metadata_ = Tensor::zeros(engine.device(), {scalar_count + tensors});
  scalars_ = metadata_.rows({0, scalar_count});
  usage_ = metadata_.rows({scalar_count, tensors});
  ones_ = Tensor::from_floats(engine.device(), {tensors}, std::vector<float>(tensors, 1));
  if (engine.world().size() == 1) return;

  std::size_t first = 0;
  for (const BucketPlan::Bucket& bucket : plan_.buckets()) {
    add_bucket(gradients_.rows(bucket.elements), plan_.options().wire,
               fmt::format("the bucket of gradients that starts with {}", plan_.tensors()[first].name));
    first += bucket.tensor_count;
  }
  add_bucket(metadata_, DType::fp32, "the loss at the end of the step");
  schedule_.missing = [this] { return describe_pending(); };
  is_registered_ = engine.register_buckets(schedule_);
}

GradientExchange::~GradientExchange() {
  if (is_registered_) engine_.unregister_buckets();
}

void GradientExchange::add_bucket(const Tensor& values, DType wire, std::string description) {
  Work work{
      Collective::all_reduce, {DType::fp32, wire, ReduceOp::average}, {{values.data(), values.data(), values.size()}}};
  schedule_.buckets.push_back({values, std::move(work), engine_.device().make_event(), std::move(description)});
}

std::string GradientExchange::describe_pending() const {
  const std::size_t tensor = first_pending_;
  return tensor < plan_.tensors().size() ? "the gradient of " + plan_.tensors()[tensor].name
                                         : "the loss at the end of the step";
}

void GradientExchange::mark_ready(std::size_t tensor) {
  tracker_.mark_ready(tensor);
  first_pending_.store(tracker_.first_pending(), std::memory_order_relaxed);
  engine_.clock().note_full_buckets(tracker_.launchable());
  // The last bucket is left to `finish_step`, which is about to be called, and needs no other thread woken for it.
  const std::size_t end = std::min(tracker_.launchable(), plan_.buckets().size() - 1);
  if (!schedule_.buckets.empty() && end > launched_) launch(end, /*ends_step=*/false);
}

void GradientExchange::finish_step() {
  zero_unused_gradients();
  if (!schedule_.buckets.empty()) launch(schedule_.buckets.size(), /*ends_step=*/true);
  for (const Handle& handle : std::exchange(named_handles_, {})) handle.wait();
  launched_ = 0;
  tracker_.start_step();
  first_pending_ = 0;
}

void GradientExchange::zero_unused_gradients() {
  if (!usage_is_ones_) usage_.copy_from(ones_);
  usage_is_ones_ = schedule_.buckets.empty();
  for (std::size_t tensor = tracker_.first_pending(); tensor < plan_.tensors().size(); ++tensor) {
    if (is_ready(tensor)) continue;
    gradients_.view(plan_.offset_of(tensor), plan_.tensors()[tensor].shape).zero();
    usage_.view(static_cast<std::int64_t>(tensor), {}).zero();
    usage_is_ones_ = false;
  }
}

void GradientExchange::launch(std::size_t end, bool ends_step) {
  const std::size_t begin = std::exchange(launched_, end);
  for (std::size_t index = begin; index < end; ++index) {
    const BucketSchedule::Bucket& bucket = schedule_.buckets[index];
    // Record the event before the launch: a wait on an event that is not recorded yet returns at once.
    if (is_registered_) {
      engine_.timeline().begin_wait();
      if (engine_.clock().logs_transfers()) engine_.log_transfer(bucket);
      gradients_.stream().record(*bucket.ready);
    } else {
      named_handles_.push_back(all_reduce(engine_, fmt::format("{} (plan {})", bucket.description, serial_),
                                          bucket.values, {.wire = bucket.work.arithmetic.wire, .travels_alone = true}));
    }
  }
  if (ends_step) engine_.clock().note_needed(nullptr);
  if (is_registered_ && ends_step) engine_.finish_buckets(end - begin);
  if (is_registered_ && !ends_step) engine_.mark_buckets_ready(end - begin);
}

}  // namespace ringfuse::comm
