#include <ringfuse/core/device.hpp>
#include <ringfuse/optim/sgd.hpp>

namespace ringfuse::optim {

void Sgd::prepare(const Tensor& weights) { velocities_ = Tensor::zeros(weights.device(), weights.shape()); }

void Sgd::update(const kernels::UpdateTarget& target, float learning_rate) {
  velocities_.stream().launch(
      kernels::SgdUpdate{target, velocities_.data<float>(), learning_rate, options_.momentum, options_.weight_decay});
}

}  // namespace ringfuse::optim
