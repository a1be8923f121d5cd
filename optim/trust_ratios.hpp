#pragma once

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

/// The trust ratios by which LARS and LAMB make each tensor's step proportional to its norm. The ratio is 1 for tensors
/// of one dimension. Both methods queue the work and return device memory with a ratio for each tensor.
class TrustRatios {
 public:
  TrustRatios() = default;
  TrustRatios(Device& device, const FlatLayout& layout);

  /// coefficient * |w| / (|g| + weight_decay * |w|).
  const float* for_lars(const kernels::UpdateTarget& target, float coefficient, float weight_decay) const;

  /// |w| / |direction|, where AdamW's direction has overwritten the gradient.
  const float* for_lamb(const kernels::UpdateTarget& target) const;

 private:
  const float* compute(const kernels::UpdateTarget& target, bool is_gradient, float coefficient,
                       float weight_decay) const;

  SquareSums squares_;
  Tensor ratios_;
};

}  // namespace ringfuse::optim
