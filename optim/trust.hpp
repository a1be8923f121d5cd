#pragma once

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::optim {

/// The factor by which LARS and LAMB make each tensor's step proportional to its norm. It is 1 for biases and norms.
class Trust {
 public:
  Trust() = default;
  Trust(Device& device, std::int64_t tensors, std::int64_t segments);

  /// Both queue the work and return the factors, on the device. LARS's is coefficient * |w| / (|g| + decay * |w|).
  const float* of_gradients(const kernels::UpdateTarget& target, float coefficient, float weight_decay) const;

  /// LAMB's is |w| / |direction|, where the direction has taken the gradient's place.
  const float* of_directions(const kernels::UpdateTarget& target) const;

 private:
  const float* settle(const kernels::UpdateTarget& target, bool is_gradient, float coefficient,
                      float weight_decay) const;

  Tensor squares_;
  Tensor factors_;
};

}  // namespace ringfuse::optim
