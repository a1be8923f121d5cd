#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/adam.hpp>

namespace ringfuse::optim {

void Adam::prepare(const Tensor& weights, std::int64_t tensors, std::int64_t segments) {
  means_ = Tensor::zeros(weights.device(), weights.shape());
  squares_ = Tensor::zeros(weights.device(), weights.shape());
  clocks_ = Tensor::zeros(weights.device(), {tensors, sizeof(kernels::AdamClock) / sizeof(double)}, DType::fp64);
  trust_ = Trust(weights.device(), tensors, segments);
}

void Adam::update(const kernels::UpdateTarget& target, float learning_rate) {
  Stream& stream = means_.stream();
  auto* clocks = clocks_.data<kernels::AdamClock>();
  stream.launch(
      kernels::ForEach<kernels::AdvanceClocks>{clocks_.shape()[0], {target, clocks, options_.beta1, options_.beta2}});
  const auto run = [&]<class Rule>(Rule rule) {
    rule = {learning_rate, options_.beta1, options_.beta2, options_.epsilon, options_.weight_decay, clocks};
    stream.launch(kernels::Update<Rule>{target, rule, means_.data<float>(), squares_.data<float>()});
  };
  if (!options_.is_lamb) return run(kernels::AdamRule<true>());
  run(kernels::AdamRule<false>());
  stream.launch(kernels::Update<kernels::TrustedStepRule>{target, {learning_rate, trust_.of_directions(target)}});
}

std::vector<Optimizer::Slot> Adam::slots() const {
  return {{"exp_avg", means_}, {"exp_avg_sq", squares_}, {"bias_corrections", clocks_, /*is_like_weights=*/false}};
}

}  // namespace ringfuse::optim
