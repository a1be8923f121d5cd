#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/adam.hpp>

namespace ringfuse::optim {

void Adam::prepare(const Tensor& weights, const FlatLayout& layout) {
  means_ = Tensor::zeros(weights.device(), weights.shape());
  squares_ = Tensor::zeros(weights.device(), weights.shape());
  corrections_ =
      Tensor::zeros(weights.device(), {layout.tensors, sizeof(kernels::BiasCorrection) / sizeof(double)}, DType::fp64);
  trust_ = TrustRatios(weights.device(), layout);
}

void Adam::update(const kernels::UpdateTarget& target, float learning_rate) {
  Stream& stream = means_.stream();
  auto* corrections = corrections_.data<kernels::BiasCorrection>();
  stream.launch(kernels::ForEach<kernels::AdvanceBiasCorrections>{
      corrections_.shape()[0], {target, corrections, options_.beta1, options_.beta2}});
  const auto run = [&]<class Rule>(Rule rule) {
    rule = {learning_rate, options_.beta1, options_.beta2, options_.epsilon, options_.weight_decay, corrections};
    stream.launch(kernels::Update<Rule>{target, rule, means_.data<float>(), squares_.data<float>()});
  };
  if (!options_.is_lamb) return run(kernels::AdamRule<true>());
  run(kernels::AdamRule<false>());
  stream.launch(kernels::Update<kernels::LambStepRule>{target, {learning_rate, trust_.for_lamb(target)}});
}

std::vector<Optimizer::Slot> Adam::slots() const {
  return {{"exp_avg", means_}, {"exp_avg_sq", squares_}, {"bias_corrections", corrections_, /*is_like_weights=*/false}};
}

}  // namespace ringfuse::optim
