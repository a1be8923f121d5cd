#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/optim/flat_parameters.hpp>
#include <ringfuse/optim/optimizer.hpp>

namespace ringfuse::optim {

/// One parameter's view of one of the optimizer's slots. Only `step` writes to it.
struct ParameterState : Optimizer::Slot {
  NamedParameter owner;
};

/// Owns the flat fp32 master weights with their 16-bit copies, and the Optimizer that updates them.
class WeightUpdater {
 public:
  /// Moves the parameters, which are in the plan's order, into flat buffers. The list and the plan must outlive it.
  /// Without `keeps_master_weights`, the weights are rounded to `compute_type` after each update.
  WeightUpdater(std::span<const NamedParameter> parameters, const comm::BucketPlan& plan, const Tensor& gradients,
                std::unique_ptr<Optimizer> optimizer, DType compute_type, bool keeps_master_weights);

  /// Collective; call it once. Gives all ranks the weights of rank 0, and allocates the optimizer's state.
  void initialize(comm::World& world);

  /// The flat buffers. For `step`, give it the scaler's state, and which tensors have a gradient.
  kernels::UpdateTarget target(const kernels::StepState* state = nullptr, const Tensor& usage = {}) const;

  /// Queues the update. It unscales and clips the gradient as it reads it, and does nothing in a skipped step.
  void step(const kernels::UpdateTarget& target, float learning_rate);

  std::vector<ParameterState> state() const;
  std::int64_t state_bytes() const;

 private:
  std::span<const NamedParameter> parameters_;
  const comm::BucketPlan& plan_;
  FlatParameters flat_;
  std::unique_ptr<Optimizer> optimizer_;
  bool keeps_master_weights_;
};

}  // namespace ringfuse::optim
