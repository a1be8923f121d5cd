#include <utility>

#include <ringfuse/optim/weight_updater.hpp>

namespace ringfuse::optim {

WeightUpdater::WeightUpdater(std::span<const NamedParameter> parameters, const comm::BucketPlan& plan,
                             const Tensor& gradients, std::unique_ptr<Optimizer> optimizer, DType compute_type,
                             bool keeps_master_weights)
    : parameters_(parameters),
      plan_(plan),
      flat_(parameters, plan, gradients, compute_type),
      optimizer_(std::move(optimizer)),
      keeps_master_weights_(keeps_master_weights) {}

void WeightUpdater::initialize(comm::World& world) {
  world.broadcast(flat_.weights(), 0);
  flat_.refresh_half_weights();
  if (!keeps_master_weights_) flat_.round_weights();
  optimizer_->prepare(flat_.weights(), std::ssize(parameters_), target().segment_count);
}

kernels::UpdateTarget WeightUpdater::target(const kernels::StepState* state, const Tensor& usage) const {
  kernels::UpdateTarget buffers = flat_.target(state);
  buffers.usage = usage.data<float>();
  return buffers;
}

void WeightUpdater::step(const kernels::UpdateTarget& target, float learning_rate) {
  optimizer_->update(target, learning_rate);
  if (!keeps_master_weights_) flat_.round_weights();
}

std::vector<ParameterState> WeightUpdater::state() const {
  std::vector<ParameterState> all;
  for (const auto& [name, values, is_like_weights] : optimizer_->slots()) {
    for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
      const Tensor view = is_like_weights
                              ? values.view(plan_.offset_of(tensor), plan_.tensors()[tensor].shape)
                              : values.rows({static_cast<std::int64_t>(tensor), 1}).reshape({values.shape().at(1)});
      all.push_back({{name, view, is_like_weights}, parameters_[tensor]});
    }
  }
  return all;
}

std::int64_t WeightUpdater::state_bytes() const {
  std::int64_t bytes = 0;
  for (const Optimizer::Slot& slot : optimizer_->slots()) bytes += slot.values.bytes();
  return bytes;
}

}  // namespace ringfuse::optim
