#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/random.hpp>
#include <ringfuse/optim/segments.hpp>
#include <ringfuse/optim/sharding/sharded_parameters.hpp>

namespace ringfuse::optim {
namespace {

comm::Settings describe_shards(const ShardPlan& plan, const TransferOrder& order) {
  comm::Settings settings{{"the wire type", std::string(name_of(plan.options().fusion.wire))},
                          {"the bytes in a bucket", std::to_string(plan.options().fusion.bucket_bytes)}};
  for (const comm::TensorSpec& tensor : plan.all().tensors())
    settings.emplace_back(tensor.name, to_string(tensor.shape));
  for (const ShardPlan::Bucket& bucket : plan.buckets())
    settings.emplace_back(bucket.gather_name, name_of(bucket.type));
  for (const std::vector<Transfer>* pass : {&order.forward, &order.backward}) {
    for (const auto& [bucket, is_gather] : *pass) {
      const ShardPlan::Bucket& planned = plan.buckets()[bucket];
      settings.emplace_back("the next transfer of a step", is_gather ? planned.gather_name : planned.reduction_name);
    }
  }
  return settings;
}

}  // namespace

ShardedParameters::Link::Link(ShardedParameters& owner, comm::Engine* engine, std::int64_t scalar_count)
    : queue(engine, owner.plan_.buckets().size() + 16),
      gradients(owner.plan_, owner.trained_, queue, scalar_count, owner.before_reduction),
      transfers(owner.plan_, owner.order_, queue, owner.weights_, gradients) {}

ShardedParameters::ShardedParameters(Device& device, AccessTrace trace, const ShardOptions& options)
    : device_(device),
      trace_(std::move(trace)),
      plan_(trace_, options),
      order_(trace_, plan_),
      weights_(device, plan_),
      arrivals_(plan_.buckets().size(), -1) {}

void ShardedParameters::begin_building() {
  adopted_ = 0;
  has_read_noise_ = false;
  read_while_building_.clear();
}

void ShardedParameters::adopt(Parameter& parameter) {
  const std::size_t traced = adopted_++;
  if (traced >= trace_.tensors.size() || trace_.tensors[traced].spec.shape != parameter.shape()) {
    throw InputError(
        "the model has other parameters each time it is built, so it cannot be sharded. Size it by its Blueprint "
        "alone");
  }
  if (trace_.tensors[traced].is_read_while_building) {
    read_while_building_.emplace_back(&parameter, traced);
  } else {
    take_over(parameter, traced);
  }
}

void ShardedParameters::end_building() {
  for (const auto& [parameter, traced] : std::exchange(read_while_building_, {})) take_over(*parameter, traced);
}

void ShardedParameters::load(const std::function<void()>& assign_weights) {
  is_loading_ = true;
  assign_weights();
  is_loading_ = false;
}

void ShardedParameters::take_over(Parameter& parameter, std::size_t traced) {
  weights_.assign(plan_.tensor_of(traced), parameter.value());
  parameter.shard(*this, plan_.tensor_of(traced));
}

ParameterStore& ShardedParameters::connect(comm::Engine* engine, const std::vector<NamedParameter>& parameters,
                                           std::int64_t scalar_count) {
  if (engine != nullptr) engine->world().require_same(describe_shards(plan_, order_));
  if (plan().tensors().empty()) throw Error("the optimizer was given no parameters to train");
  for (const std::size_t bucket : with_noise_.take_all()) weights_.release(bucket);
  for (const NamedParameter& each : parameters) each.parameter->free_gradient();
  discarded_gradients_ = {};
  device_.memory().empty_cache();  // It has the blocks in which whole tensors were made and read.

  trained_.resize(plan().tensors().size());
  for (const NamedParameter& each : parameters) {
    const std::size_t tensor = each.parameter->index_in_source();
    if (tensor >= trained_.size() || trained_[tensor].parameter != nullptr) continue;
    trained_[tensor] = each;
    each.parameter->on_gradient_ready([this] {
      const std::size_t reduced = std::min(link_->transfers.advance(), plan().buckets().size());
      if (engine_ != nullptr && is_last_backward_) engine_->clock().note_full_buckets(reduced);
    });
  }
  SegmentTable segments;
  for (std::size_t tensor = 0; tensor < trained_.size(); ++tensor) {
    const OwnPart own = own_part(tensor);
    segments.add({own.offset, own.elements.size}, tensor, plan().tensors()[tensor].shape.size() >= 2);
  }
  segments_ = segments.upload(device_);
  engine_ = engine;
  link_ = std::make_unique<Link>(*this, engine, scalar_count);
  return *this;
}

void ShardedParameters::fill_with_noise(std::size_t bucket) {
  constexpr std::int64_t period = 65521;
  std::vector<float> values(period);
  for (std::int64_t i = 0; i < period; ++i) values[i] = (Random(bucket).uniform(i) - 0.5F) / 8;
  const Tensor noise = Tensor::from_floats(device_, {period}, values);
  const ShardPlan::Bucket& planned = plan_.buckets()[bucket];
  if (const std::optional<std::size_t> oldest = with_noise_.add(bucket)) weights_.release(*oldest);
  const Tensor whole = Tensor::empty(device_, {planned.elements.size}, planned.type);
  for (std::int64_t first = 0; first < whole.size(); first += period) {
    const std::int64_t count = std::min(period, whole.size() - first);
    whole.rows({first, count}).copy_from(noise.rows({0, count}));
  }
  weights_.hold(bucket, whole);
}

void ShardedParameters::fetch(std::size_t tensor) {
  const std::size_t bucket = plan_.all().bucket_of(tensor);
  if (!link_) {
    if (plan_.buckets()[bucket].is_small) return;
    has_read_noise_ = true;
    if (!with_noise_.touch(bucket)) fill_with_noise(bucket);
  } else if (plan_.stays(bucket)) {
    link_->queue.wait(arrivals_[bucket]);
  } else {
    link_->transfers.fetch(bucket);
  }
}

const Tensor& ShardedParameters::value(std::size_t index) {
  fetch(index);
  return weights_.value(index, DType::fp32);
}

Tensor ShardedParameters::value_as(std::size_t index, DType type) {
  fetch(index);
  return weights_.value_as(index, type);
}

Tensor ShardedParameters::half_value(std::size_t index) {
  const DType type = plan_.options().compute_type;
  if (type == DType::fp32) return {};
  fetch(index);
  return weights_.value(index, type);
}

void ShardedParameters::assign(std::size_t index, const Tensor& value) {
  if (link_) {
    wait_for_transfers();
    link_->transfers.assign(index, value);
  } else if (has_read_noise_ && !is_loading_) {
    return;
  }
  weights_.assign(index, value);
}

Tensor ShardedParameters::gradient(std::size_t index) {
  if (link_) return link_->gradients.memory_for(index);
  const Shape& shape = plan_.all().tensors()[index].shape;
  if (!discarded_gradients_ || discarded_gradients_.size() < element_count(shape))
    discarded_gradients_ = Tensor::empty(device_, {element_count(shape)});
  return discarded_gradients_.view(0, shape);
}

void ShardedParameters::join() {
  if (plan_.options().stage == 3) link_->transfers.join();
}

void ShardedParameters::run_and_join(const std::function<void()>& passes) {
  std::exception_ptr error;
  try {
    passes();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  join();
  link_->transfers.release_weights();
  if (error) std::rethrow_exception(error);
}

FlatLayout ShardedParameters::layout() {
  SegmentTable whole_tensors;
  for (std::size_t tensor = 0; tensor < trained_.size(); ++tensor)
    whole_tensors.add({0, 1}, tensor, plan().tensors()[tensor].shape.size() >= 2);
  return {std::ssize(trained_), segments_.shape()[0], whole_tensors.upload(device_), [this](const Tensor& sums) {
            link_->queue.wait(link_->queue.all_reduce(sums, comm::ReduceOp::sum, "the norms of the shards"));
          }};
}

std::vector<Replica> ShardedParameters::replicas() const {
  std::vector<Replica> replicas;
  for (std::size_t bucket = 0; bucket < plan_.buckets().size(); ++bucket) {
    if (!plan_.stays(bucket)) continue;
    Replica& replica = replicas.emplace_back(Replica{weights_.whole(bucket), {}});
    const Range tensors = plan_.buckets()[bucket].tensors;
    for (std::int64_t tensor = tensors.begin; tensor < tensors.end(); ++tensor)
      replica.tensors.emplace_back(plan_.all().tensors()[tensor].name, plan_.in_bucket(tensor));
  }
  return replicas;
}

kernels::UpdateTarget ShardedParameters::target(const kernels::StepState* state) const {
  return {.segments = segments_.data<kernels::Segment>(),
          .segment_count = segments_.shape()[0],
          .state = state,
          .gradients = link_->gradients.shard().data<float>(),
          .weights = master().data<float>(),
          .usage = link_->gradients.usage().data<float>()};
}

void ShardedParameters::backward(const Variable& loss, const Tensor& seed, bool is_last) {
  is_last_backward_ = is_last;
  link_->transfers.begin_backward(is_last);
  loss.backward(seed);
  link_->transfers.end_backward();
}

void ShardedParameters::finish_gradients() {
  link_->transfers.finish_step();
  link_->gradients.finish_step();
  has_stepped_ = true;
}

void ShardedParameters::publish_weights(bool rounds) {
  if (rounds) weights_.round();
  // Forward reads the last buckets first. The frozen ones change only before the first step.
  for (std::size_t bucket = (has_stepped_ ? plan() : plan_.all()).buckets().size(); bucket-- > 0;) {
    if (!plan_.stays(bucket)) continue;
    const Tensor whole = weights_.pack(bucket);
    arrivals_[bucket] = link_->queue.all_gather(whole, plan_.buckets()[bucket].gather_name);
    weights_.hold(bucket, whole);
  }
  link_->queue.flush();
}

}  // namespace ringfuse::optim
