#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/gradient_norm.hpp>

namespace ringfuse::optim {

GradientNorm::GradientNorm(Device& device, std::int64_t segment_count, float clip_norm)
    : squares_(Tensor::empty(device, {segment_count})), clip_norm_(clip_norm) {}

GradientNorm::PartialSums GradientNorm::compute(const kernels::UpdateTarget& target) const {
  squares_.stream().launch(kernels::SegmentSquares{target.gradients, target.segments, target.segment_count,
                                                   &target.state->loss_scale, squares_.data<float>()});
  return {squares_.data<float>(), target.segments, target.segment_count, clip_norm_};
}

}  // namespace ringfuse::optim
