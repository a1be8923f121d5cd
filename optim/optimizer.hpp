#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

/// An update rule and its state, as a torch.optim.Optimizer is. A WeightUpdater drives it. Weight decay applies only to
/// tensors of two or more dimensions.
class Optimizer {
 public:
  /// One kind of state that lasts from step to step, such as the momentum.
  struct Slot {
    std::string_view name;  ///< PyTorch's name, where it has one. Checkpoints depend on it.
    Tensor values;
    bool is_like_weights = true;  ///< Laid out as the flat weights are; if not, it has a row for each tensor.
  };

  virtual ~Optimizer() = default;

  /// Called once, to set up state that is laid out like the flat weights, or kept by tensor or by segment.
  virtual void prepare(const Tensor& weights, const FlatLayout& layout) = 0;

  /// Queues one step's update.
  virtual void update(const kernels::UpdateTarget& target, float learning_rate) = 0;

  virtual std::vector<Slot> slots() const = 0;
};

}  // namespace ringfuse::optim
