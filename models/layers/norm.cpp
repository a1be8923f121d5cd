#include <ringfuse/models/layers/norm.hpp>

namespace ringfuse::models {

LayerNorm::LayerNorm(Initializer& init, std::int64_t width)
    : weight_(add_parameter("weight", init.ones({width}))), bias_(add_parameter("bias", init.zeros({width}))) {}

Variable LayerNorm::forward(const Variable& input) const {
  return ops::layer_norm(input, weight_.variable(), bias_.variable());
}

BatchNorm::BatchNorm(Initializer& init, std::int64_t channels)
    : weight_(add_parameter("weight", init.ones({channels}))),
      bias_(add_parameter("bias", init.zeros({channels}))),
      running_{init.zeros({channels}), init.ones({channels})} {
  add_statistics(running_);
}

Variable BatchNorm::forward(const Variable& input, const Pass& pass, ops::Activation activation,
                            const Variable& residual) {
  const bool training = pass.training && !(weight_.is_frozen() && bias_.is_frozen());
  if (training) ++running_.batches;
  if (training && !pass.sum_over_ranks) running_.new_samples += input.shape().at(0);
  return ops::batch_norm(input, weight_.variable(), bias_.variable(),
                         {running_.mean, running_.variance, training, pass.sum_over_ranks, residual, activation});
}

}  // namespace ringfuse::models
