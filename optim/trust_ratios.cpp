#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/trust_ratios.hpp>

namespace ringfuse::optim {

TrustRatios::TrustRatios(Device& device, const FlatLayout& layout)
    : squares_(device, layout, 2), ratios_(Tensor::empty(device, {layout.tensors})) {}

const float* TrustRatios::for_lars(const kernels::UpdateTarget& target, float coefficient, float weight_decay) const {
  return compute(target, /*is_gradient=*/true, coefficient, weight_decay);
}

const float* TrustRatios::for_lamb(const kernels::UpdateTarget& target) const {
  return compute(target, /*is_gradient=*/false, 1, 0);
}

const float* TrustRatios::compute(const kernels::UpdateTarget& target, bool is_gradient, float coefficient,
                                  float weight_decay) const {
  squares_.add_up(0, target, target.weights, nullptr);
  squares_.add_up(1, target, target.gradients, is_gradient ? &target.state->used_loss_scale : nullptr);
  const auto [sums, segments, count] = squares_.finish(target);
  ratios_.stream().launch(kernels::ForEach<kernels::ComputeTrustRatios>{count,
                                                                        {{segments, count, target.state},
                                                                         sums,
                                                                         sums + count,
                                                                         is_gradient,
                                                                         coefficient,
                                                                         weight_decay,
                                                                         ratios_.data<float>()}});
  return ratios_.data<float>();
}

}  // namespace ringfuse::optim
