#include <algorithm>
#include <utility>

#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/sharding/sharded_gradients.hpp>

namespace ringfuse::optim {
namespace {

constexpr std::size_t max_reductions_in_flight = 2;

/// At stage 1 the shard needs next to no memory of its own. The buckets are reduced in order, so it can overwrite those
/// that are done, if they all start this much later than it does.
std::int64_t lead_of_shard(const ShardPlan& plan) {
  std::int64_t lead = 0;
  for (std::size_t bucket = 0; bucket < plan.trained().buckets().size(); ++bucket)
    lead = std::max(lead, plan.in_shard(bucket).end() - plan.buckets()[bucket].elements.begin);
  return round_up(lead, comm::BucketPlan::alignment);
}

}  // namespace

ShardedGradients::ShardedGradients(const ShardPlan& plan, const std::vector<NamedParameter>& parameters,
                                   comm::CollectiveQueue& queue, std::int64_t scalar_count,
                                   const Observer& before_reduction)
    : plan_(plan),
      parameters_(parameters),
      queue_(queue),
      before_reduction_(before_reduction),
      device_(parameters.at(0).parameter->device()),
      buckets_(plan.trained().buckets().size()),
      is_reduced_(buckets_.size()),
      is_used_(parameters.size()) {
  const Shape shard{plan.trained().size() / plan.options().ranks};
  if (plan.options().stage == 1) {
    const std::int64_t lead = lead_of_shard(plan);
    whole_ = Tensor::zeros(device_, {lead + plan.trained().size()});
    for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      const Range elements = plan.buckets()[bucket].elements;
      buckets_[bucket] = whole_.rows({lead + elements.begin, elements.size});
    }
  }
  shard_ = whole_ ? whole_.view(0, shard) : Tensor::zeros(device_, shard);
  const std::int64_t tensors = std::ssize(parameters);
  metadata_ = Tensor::zeros(device_, {scalar_count + tensors});
  scalars_ = metadata_.rows({0, scalar_count});
  usage_ = metadata_.rows({scalar_count, tensors});
  ones_ = Tensor::from_floats(device_, {tensors}, std::vector<float>(tensors, 1));
}

Tensor ShardedGradients::memory_for(std::size_t tensor) {
  const std::size_t bucket = plan_.all().bucket_of(tensor);
  // The padding may hold anything, since the update reads none of it.
  if (!buckets_.at(bucket)) buckets_[bucket] = Tensor::empty(device_, {plan_.buckets()[bucket].elements.size});
  return buckets_[bucket].view(plan_.in_bucket(tensor).begin, plan_.all().tensors()[tensor].shape);
}

bool ShardedGradients::is_awaited(std::size_t bucket) const {
  const Range tensors = plan_.buckets()[bucket].tensors;
  return std::ranges::any_of(std::span(parameters_).subspan(tensors.begin, tensors.size),
                             [](const NamedParameter& each) { return each.parameter->awaits_gradient(); });
}

bool ShardedGradients::has_leftovers() const {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    if (buckets_[bucket] && !plan_.buckets()[bucket].is_small) return true;
  }
  return false;
}

Tensor ShardedGradients::take_own(std::size_t bucket) {
  const Range tensors = plan_.buckets()[bucket].tensors;
  for (std::int64_t tensor = tensors.begin; tensor < tensors.end(); ++tensor) {
    Parameter& parameter = *parameters_[tensor].parameter;
    if (!parameter.has_gradient()) {
      memory_for(tensor).zero();
      continue;
    }
    is_used_[tensor] = true;
    if (before_reduction_) before_reduction_(tensor, parameter.gradient());
    parameter.free_gradient();
  }
  return whole_ ? buckets_[bucket] : std::exchange(buckets_[bucket], {});
}

void ShardedGradients::reduce(std::size_t bucket) {
  const ShardPlan::Bucket& planned = plan_.buckets()[bucket];
  const Tensor own = is_awaited(bucket) ? Tensor::zeros(device_, {planned.elements.size}) : take_own(bucket);
  const Tensor part = shard_.rows(plan_.in_shard(bucket));
  const Tensor addend = is_reduced_[bucket] ? Tensor::empty(device_, part.shape()) : Tensor();
  is_reduced_[bucket] = true;
  in_flight_.push_back(
      {queue_.reduce_scatter(own, addend ? addend : part, plan_.options().fusion.wire, planned.reduction_name), bucket,
       addend});
  if (!whole_ && in_flight_.size() > max_reductions_in_flight) finish_oldest();
}

void ShardedGradients::finish_oldest() {
  const Reduction oldest = std::move(in_flight_.front());
  in_flight_.pop_front();
  queue_.wait(oldest.number);
  if (!oldest.addend) return;
  const Tensor part = shard_.rows(plan_.in_shard(oldest.bucket));
  part.stream().launch(
      kernels::Binary<kernels::AddScaled>{part.operand(), oldest.addend.operand(), part.operand(), part.size()});
}

void ShardedGradients::finish_step() {
  if (plan_.buckets()[buckets_.size() - 1].is_small) reduce(buckets_.size() - 1);
  usage_.copy_from(ones_);
  for (std::size_t tensor = 0; tensor < is_used_.size(); ++tensor) {
    if (!is_used_[tensor]) usage_.view(static_cast<std::int64_t>(tensor), {}).zero();
  }
  queue_.wait(queue_.all_reduce(metadata_, comm::ReduceOp::average, "the loss at the end of the step"));
  while (!in_flight_.empty()) finish_oldest();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    if (!is_reduced_[bucket]) shard_.rows(plan_.in_shard(bucket)).zero();  // No rank has run backward.
  }
  is_reduced_.assign(is_reduced_.size(), false);
  is_used_.assign(is_used_.size(), false);
}

}  // namespace ringfuse::optim
