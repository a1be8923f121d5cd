#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/trust.hpp>

namespace ringfuse::optim {

Trust::Trust(Device& device, std::int64_t tensors, std::int64_t segments)
    : squares_(Tensor::empty(device, {2, segments})), factors_(Tensor::empty(device, {tensors})) {}

const float* Trust::of_gradients(const kernels::UpdateTarget& target, float coefficient, float weight_decay) const {
  return settle(target, /*is_gradient=*/true, coefficient, weight_decay);
}

const float* Trust::of_directions(const kernels::UpdateTarget& target) const {
  return settle(target, /*is_gradient=*/false, 1, 0);
}

const float* Trust::settle(const kernels::UpdateTarget& target, bool is_gradient, float coefficient,
                           float weight_decay) const {
  const std::int64_t count = target.segment_count;
  auto* of_weights = squares_.data<float>();
  float* of_directions = of_weights + count;
  Stream& stream = squares_.stream();
  stream.launch(kernels::SegmentSquares{target.weights, target.segments, count, nullptr, of_weights});
  stream.launch(kernels::SegmentSquares{target.gradients, target.segments, count,
                                        is_gradient ? &target.state->used_loss_scale : nullptr, of_directions});
  stream.launch(kernels::ForEach<kernels::SettleTrust>{
      count, {target, of_weights, of_directions, is_gradient, coefficient, weight_decay, factors_.data<float>()}});
  return factors_.data<float>();
}

}  // namespace ringfuse::optim
