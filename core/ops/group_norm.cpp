#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {
namespace {

void check_group_norm(const Variable& x, std::int64_t groups, const Variable& weight, const Variable& bias) {
  if (x.shape().size() < 2 || x.shape().back() < 1)
    throw Error(fmt::format("group_norm: got {}, but needs [batch, ..., channels]", to_string(x.shape())));
  if (groups < 1 || x.shape().back() % groups != 0) {
    throw Error(fmt::format("group_norm: {} groups do not divide the {} channels of {}. Channels come last", groups,
                            x.shape().back(), to_string(x.shape())));
  }
  for (const Variable& each : {weight, bias}) {
    if (each) channels_of("group_norm", x, {each.value()});
  }
}

kernels::GroupNorm::Activation kernel_activation(GroupNormOptions::Activation activation) {
  using Kernel = kernels::GroupNorm::Activation;
  if (activation == GroupNormOptions::Activation::none) return Kernel::none;
  return activation == GroupNormOptions::Activation::relu ? Kernel::relu : Kernel::silu;
}

}  // namespace

Variable group_norm(const Variable& x, std::int64_t groups, const Variable& weight, const Variable& bias,
                    const GroupNormOptions& options) {
  const Variable w = weight.to(DType::fp32);
  const Variable b = bias.to(DType::fp32);
  check_group_norm(x, groups, w, b);
  check_eps("group_norm", options.eps);
  const Shape& shape = x.shape();
  const std::int64_t samples = shape[0];
  const std::int64_t channels = shape.back();
  const Tensor y = Tensor::empty(x.device(), shape, is_floating(x.type()) ? x.type() : DType::fp32);
  const Tensor stats = Tensor::empty(x.device(), {2, samples, channels});
  kernels::GroupNorm forward{samples,
                             element_count({shape.begin() + 1, shape.end() - 1}),
                             channels,
                             channels / groups,
                             x.value().operand(),
                             y.operand(),
                             w.value().data<float>(),
                             b.value().data<float>(),
                             stats.data<float>(),
                             stats.data<float>() + samples * channels,
                             options.eps,
                             kernel_activation(options.activation)};
  y.stream().launch(forward);
  forward.out = {};

  const auto backward = [forward, stats, in = x.value(),
                         parameters = std::array{w.value(), b.value()}](Backward& pass) {
    const Tensor scratch = Tensor::empty(in.device(), stats.shape());
    const Tensor per_channel = Tensor::borrow(in.device(), nullptr, {forward.channels}, DType::fp32);
    const Tensor dx = gradient_or_scratch(pass, 0, in);
    const Tensor grad_weight = gradient_or_scratch(pass, 1, per_channel);
    const Tensor grad_bias = gradient_or_scratch(pass, 2, per_channel);
    in.stream().launch(kernels::GroupNormGradient{forward, pass.upstream().operand(), dx.operand(),
                                                  grad_weight.data<float>(), grad_bias.data<float>(),
                                                  scratch.data<float>(), scratch.data<float>() + scratch.size() / 2});
  };
  return Variable::result(y, {x, w, b}, backward);
}

}  // namespace ringfuse::ops
