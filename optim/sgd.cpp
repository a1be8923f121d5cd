#include <ringfuse/core/device.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/optim/sgd.hpp>

namespace ringfuse::optim {

void Sgd::prepare(const Tensor& weights, const FlatLayout& layout) {
  velocities_ = Tensor::zeros(weights.device(), weights.shape());
  trust_ = TrustRatios(weights.device(), layout);
}

void Sgd::update(const kernels::UpdateTarget& target, float learning_rate) {
  const auto [momentum, weight_decay, nesterov, coefficient] = options_;
  const float* trust = coefficient > 0 ? trust_.for_lars(target, coefficient, weight_decay) : nullptr;
  velocities_.stream().launch(kernels::Update<kernels::SgdRule>{
      target, {learning_rate, momentum, weight_decay, nesterov, trust}, velocities_.data<float>()});
}

}  // namespace ringfuse::optim
