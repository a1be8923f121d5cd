#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/tensor.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

/// The global L2 norm of the unscaled gradient and the limit that it is clipped to, as in `clip_grad_norm_`.
///
/// This class makes the one pass over the gradient. To save launches, the kernel of `GradientScaler::update` adds up
/// the partial sums, and the weight update applies the clipping as it reads the gradient.
class GradientNorm {
 public:
  /// The norm, still in parts and on the device.
  struct PartialSums {
    const float* squares;  ///< The sum of squares of each segment, or of each sharded tensor.
    const kernels::Segment* segments;
    std::int64_t segment_count;
    float clip_norm;
  };

  /// A `clip_norm` of 0 turns clipping off.
  GradientNorm(Device& device, const FlatLayout& layout, float clip_norm);

  /// Collective. Queues the pass over the target's gradients, which it unscales by the loss scale in the target's
  /// state.
  PartialSums compute(const kernels::UpdateTarget& target) const;

 private:
  SquareSums squares_;
  float clip_norm_;
};

}  // namespace ringfuse::optim
