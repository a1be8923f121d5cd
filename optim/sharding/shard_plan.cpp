#include <algorithm>
#include <numeric>
#include <tuple>

#include <ringfuse/optim/sharding/shard_plan.hpp>

namespace ringfuse::optim {
namespace {

/// A bucket with this tensor alone, and no place yet.
ShardPlan::Bucket bucket_for(const AccessTrace::TracedTensor& tensor, DType compute_type) {
  constexpr std::int64_t largest_small_tensor = std::int64_t{1} << 20;
  const bool is_small = tensor.spec.shape.size() < 2 && element_count(tensor.spec.shape) <= largest_small_tensor;
  const bool needs_fp32 = is_small || tensor.is_read_in_fp32 || !tensor.is_read_in_half;
  return {.type = needs_fp32 ? DType::fp32 : compute_type,
          .is_trained = !tensor.is_frozen,
          .is_small = is_small,
          .gather_name = "the all-gather of the weights that start with " + tensor.spec.name,
          .reduction_name = "the bucket of gradients that starts with " + tensor.spec.name};
}

/// Backward finishes a tensor where forward first reads it.
std::vector<std::size_t> traced_in_plan_order(const AccessTrace& trace, DType compute_type) {
  std::vector<std::int64_t> first_read(trace.tensors.size());
  for (std::int64_t index = std::ssize(trace.forward); index-- > 0;) first_read[trace.forward[index].tensor] = index;
  std::vector<std::tuple<bool, bool, std::int64_t>> keys;
  keys.reserve(trace.tensors.size());
  for (const AccessTrace::TracedTensor& tensor : trace.tensors)
    keys.emplace_back(tensor.is_frozen, bucket_for(tensor, compute_type).is_small, -first_read[keys.size()]);
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t tensor) { return keys[tensor]; });
  return order;
}

}  // namespace

ShardPlan::ShardPlan(const AccessTrace& trace, const ShardOptions& options)
    : options_(options), tensor_of_(trace.tensors.size()) {
  std::vector<comm::TensorSpec> tensors;
  std::vector<std::size_t> bucket_of;
  std::size_t trained = 0;
  std::int64_t filled = 0;
  for (const std::size_t traced : traced_in_plan_order(trace, options.compute_type)) {
    const AccessTrace::TracedTensor& tensor = trace.tensors[traced];
    const Bucket own = bucket_for(tensor, options.compute_type);
    const std::int64_t bytes = element_count(tensor.spec.shape) * size_of(options.fusion.wire);
    const auto kind_of = [](const Bucket& bucket) {
      return std::tuple(bucket.type, bucket.is_trained, bucket.is_small);
    };
    const bool is_full = !own.is_small && filled + bytes > options.fusion.bucket_bytes;
    if (buckets_.empty() || kind_of(buckets_.back()) != kind_of(own) || is_full) {
      buckets_.emplace_back(own).tensors.begin = std::ssize(tensors);
      filled = 0;
    }
    filled += bytes;
    ++buckets_.back().tensors.size;
    trained += own.is_trained ? 1 : 0;
    tensor_of_[traced] = tensors.size();
    tensors.push_back(tensor.spec);
    bucket_of.push_back(buckets_.size() - 1);
  }
  all_ = {tensors, options.fusion, bucket_of, options.ranks};
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket)
    buckets_[bucket].elements = all_.buckets()[bucket].elements;
  tensors.resize(trained);
  bucket_of.resize(trained);
  trained_ = {tensors, options.fusion, bucket_of, options.ranks};
}

Range ShardPlan::in_bucket(std::size_t tensor) const {
  return {all_.offset_of(tensor) - buckets_[all_.bucket_of(tensor)].elements.begin,
          element_count(all_.tensors()[tensor].shape)};
}

Range ShardPlan::in_shard(std::size_t bucket) const {
  const Range whole = buckets_[bucket].elements;
  return {whole.begin / options_.ranks, whole.size / options_.ranks};
}

OwnPart ShardPlan::part_of(std::size_t tensor, int rank) const {
  const Range shard = in_shard(all_.bucket_of(tensor));
  const Range place = in_bucket(tensor);
  const std::int64_t begin = std::max(place.begin, rank * shard.size);
  const std::int64_t end = std::min(place.end(), (rank + 1) * shard.size);
  if (end <= begin) return {};
  return {{begin - place.begin, end - begin}, shard.begin + begin - rank * shard.size};
}

}  // namespace ringfuse::optim
