#include <ringfuse/core/recomputation.hpp>
#include <ringfuse/models/layers/norm.hpp>

namespace ringfuse::models {

LayerNorm::LayerNorm(Initializer& init, std::int64_t width, float eps)
    : weight_(add_parameter("weight", init.ones({width}))),
      bias_(add_parameter("bias", init.zeros({width}))),
      eps_(eps) {}

Variable LayerNorm::forward(const Variable& input) const {
  return ops::layer_norm(input, weight_.variable(), bias_.variable(), eps_);
}

ops::SumAndNorm LayerNorm::add_and_forward(const Variable& input, const Variable& branch) const {
  return ops::add_layer_norm(input, branch, weight_.variable(), bias_.variable(), eps_);
}

RmsNorm::RmsNorm(Initializer& init, std::int64_t width, float eps)
    : weight_(add_parameter("weight", init.ones({width}))), eps_(eps) {}

Variable RmsNorm::forward(const Variable& input) const { return ops::rms_norm(input, weight_.variable(), eps_); }

ops::SumAndNorm RmsNorm::add_and_forward(const Variable& input, const Variable& branch) const {
  return ops::add_rms_norm(input, branch, weight_.variable(), eps_);
}

GroupNorm::GroupNorm(Initializer& init, std::int64_t groups, std::int64_t channels,
                     const ops::GroupNormOptions& options)
    : weight_(add_parameter("weight", init.ones({channels}))),
      bias_(add_parameter("bias", init.zeros({channels}))),
      groups_(groups),
      options_(options) {}

Variable GroupNorm::forward(const Variable& input) const {
  return ops::group_norm(input, groups_, weight_.variable(), bias_.variable(), options_);
}

BatchNorm::BatchNorm(Initializer& init, std::int64_t channels)
    : weight_(add_parameter("weight", init.ones({channels}))),
      bias_(add_parameter("bias", init.zeros({channels}))),
      running_{init.zeros({channels}), init.ones({channels})} {
  add_statistics(running_);
}

Variable BatchNorm::forward(const Variable& input, const Pass& pass, ops::Activation activation,
                            const Variable& residual) {
  return forward_onto({residual}, input, pass, activation);
}

ops::DeferredBatchNorm BatchNorm::defer(const Variable& input, const Pass& pass) {
  return ops::defer_batch_norm(input, weight_.variable(), bias_.variable(), start(input, pass, ops::Activation::none));
}

Variable BatchNorm::forward_onto(const ops::DeferredBatchNorm& residual, const Variable& input, const Pass& pass,
                                 ops::Activation activation) {
  return ops::batch_norm(input, weight_.variable(), bias_.variable(), start(input, pass, activation), residual);
}

ops::BatchNormOptions BatchNorm::start(const Variable& input, const Pass& pass, ops::Activation activation) {
  const bool training = pass.training && !(weight_.is_frozen() && bias_.is_frozen());
  if (input.value().size() > 0) running_.pixels = input.value().size() / input.shape().at(0) / running_.mean.size();
  if (training && Recomputation::is_repeating()) {  // The first pass has updated the running statistics.
    const Tensor unused = Tensor::zeros(input.device(), {2, running_.mean.size()});
    const Shape& shape = running_.mean.shape();
    return {unused.view(0, shape), unused.view(shape[0], shape), training, pass.sum_over_ranks, {}, activation};
  }
  if (training) ++running_.batches;
  if (training && !pass.sum_over_ranks) running_.new_samples += input.shape().at(0);
  return {running_.mean, running_.variance, training, pass.sum_over_ranks, {}, activation};
}

}  // namespace ringfuse::models
