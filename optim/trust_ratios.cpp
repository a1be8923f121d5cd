#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/trust_ratios.hpp>

namespace ringfuse::optim {

TrustRatios::TrustRatios(Device& device, std::int64_t tensors, std::int64_t segments)
    : squares_(Tensor::empty(device, {2, segments})), ratios_(Tensor::empty(device, {tensors})) {}

const float* TrustRatios::for_lars(const kernels::UpdateTarget& target, float coefficient, float weight_decay) const {
  return compute(target, /*is_gradient=*/true, coefficient, weight_decay);
}

const float* TrustRatios::for_lamb(const kernels::UpdateTarget& target) const {
  return compute(target, /*is_gradient=*/false, 1, 0);
}

const float* TrustRatios::compute(const kernels::UpdateTarget& target, bool is_gradient, float coefficient,
                                  float weight_decay) const {
  const std::int64_t count = target.segment_count;
  auto* weight_squares = squares_.data<float>();
  float* direction_squares = weight_squares + count;
  Stream& stream = squares_.stream();
  stream.launch(kernels::SegmentSquares{target.weights, target.segments, count, nullptr, weight_squares});
  stream.launch(kernels::SegmentSquares{target.gradients, target.segments, count,
                                        is_gradient ? &target.state->used_loss_scale : nullptr, direction_squares});
  stream.launch(kernels::ForEach<kernels::ComputeTrustRatios>{
      count,
      {target, weight_squares, direction_squares, is_gradient, coefficient, weight_decay, ratios_.data<float>()}});
  return ratios_.data<float>();
}

}  // namespace ringfuse::optim
