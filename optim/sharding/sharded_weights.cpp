#include <utility>

#include <ringfuse/optim/sharding/sharded_weights.hpp>

namespace ringfuse::optim {

ShardedWeights::ShardedWeights(Device& device, const ShardPlan& plan)
    : plan_(plan),
      master_(Tensor::zeros(device, {plan.all().size() / plan.options().ranks})),
      buckets_(plan.buckets().size()),
      tensors_(plan.all().tensors().size()) {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    const ShardPlan::Bucket& planned = plan.buckets()[bucket];
    if (planned.is_small) hold(bucket, Tensor::zeros(device, {planned.elements.size}));
  }
}

void ShardedWeights::assign(std::size_t tensor, const Tensor& value) {
  const Shape& shape = plan_.all().tensors()[tensor].shape;
  const OwnPart own = plan_.own_part(tensor);
  own.in(master_).copy_from(value.reshape(shape).view(own.elements.begin, {own.elements.size}));
  const std::size_t bucket = plan_.all().bucket_of(tensor);
  for (const Tensor& whole : {buckets_[bucket].values, buckets_[bucket].converted}) {
    if (whole) whole.rows(plan_.in_bucket(tensor)).copy_from(value);
  }
  if (const Tensor& converted = tensors_[tensor].converted) converted.copy_from(value);
}

void ShardedWeights::round() const {
  for (std::size_t bucket = 0; bucket < plan_.trained().buckets().size(); ++bucket) {
    const Tensor part = master_.rows(plan_.in_shard(bucket));
    part.copy_from(part.to(plan_.options().compute_type));
  }
}

Tensor ShardedWeights::pack(std::size_t bucket) {
  const ShardPlan::Bucket& planned = plan_.buckets()[bucket];
  Tensor buffer = plan_.stays(bucket) ? whole(bucket) : Tensor();
  if (!buffer) buffer = Tensor::empty(master_.device(), {planned.elements.size}, planned.type);
  const Range shard = plan_.in_shard(bucket);
  buffer.rows({plan_.options().rank * shard.size, shard.size}).copy_from(master_.rows(shard));
  return buffer;
}

void ShardedWeights::hold(std::size_t bucket, Tensor whole) {
  const Range tensors = plan_.buckets()[bucket].tensors;
  for (std::int64_t tensor = tensors.begin; tensor < tensors.end(); ++tensor) {
    BothTypes& views = tensors_[tensor];
    views.converted = {};
    if (whole.data() == buckets_[bucket].values.data()) continue;
    views.values = whole ? whole.view(plan_.in_bucket(tensor).begin, plan_.all().tensors()[tensor].shape) : Tensor();
  }
  buckets_[bucket] = {std::move(whole), {}};
}

const Tensor& ShardedWeights::value(std::size_t tensor, DType type) {
  BothTypes& views = tensors_[tensor];
  if (views.values.type() == type) return views.values;
  if (views.converted) return views.converted;
  const std::size_t bucket = plan_.all().bucket_of(tensor);
  if (!plan_.buckets()[bucket].is_small) return views.converted = views.values.to(type);
  BothTypes& whole = buckets_[bucket];  // One launch converts all biases.
  if (!whole.converted) whole.converted = whole.values.to(type);
  return views.converted = whole.converted.view(plan_.in_bucket(tensor).begin, views.values.shape());
}

Tensor ShardedWeights::value_as(std::size_t tensor, DType type) {
  const BothTypes& views = tensors_[tensor];
  const bool is_small = plan_.buckets()[plan_.all().bucket_of(tensor)].is_small;
  const bool is_kept =
      views.converted ? views.converted.type() == type : is_small && type == plan_.options().compute_type;
  return is_kept ? value(tensor, type) : views.values.to(type);
}

std::int64_t ShardedWeights::bytes() const {
  std::int64_t bytes = master_.bytes();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    if (plan_.stays(bucket)) bytes += plan_.buckets()[bucket].elements.size * size_of(plan_.buckets()[bucket].type);
  }
  return bytes;
}

}  // namespace ringfuse::optim
