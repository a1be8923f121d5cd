#pragma once

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::optim {

/// A rule for updating weights, and the state that it keeps. A DistributedOptimizer drives it.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Called once, to set up state that is laid out like the flat weights.
  virtual void prepare(const Tensor& weights) = 0;

  /// Queues one step's update.
  virtual void update(const kernels::UpdateTarget& target, float learning_rate) = 0;
};

}  // namespace ringfuse::optim
