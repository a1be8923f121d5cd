#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/ops/norm_parts.hpp>

namespace ringfuse::ops {
namespace {

/// What backward needs of a batch norm. `kernel` points into the tensors.
struct KeptBatchNorm {
  kernels::BatchNorm kernel;
  Tensor in;
  Tensor bias;
  Tensor figures;
  Tensor moments;  ///< Only in training.
  SumOverRanks sum_over_ranks;
  Tensor relu_cuts{};  ///< Only with both a residual and ReLU: the bits, or else the output.

  void operator()(Backward& pass) const {
    Device& device = in.device();
    const std::int64_t channels = kernel.columns;
    const auto [upstream, second] = relu_cuts ? pass.upstream_terms() : std::array{pass.upstream(), Tensor()};
    const Tensor masked = relu_cuts ? Tensor::empty(device, in.shape(), upstream.type()) : Tensor();
    const Tensor sums = Tensor::empty(device, {2, channels}, DType::fp64);
    const Tensor of_weight = gradient_or_scrap(pass, 1, bias);
    const Tensor of_bias = gradient_or_scrap(pass, 2, bias);
    in.stream().launch(kernels::BatchNormSums{kernel, upstream.operand(), masked.operand(), sums.data<double>(),
                                              of_weight.data<float>(), of_bias.data<float>(), second.operand()});
    const Tensor& dy = masked ? masked : upstream;
    pass.pass_on(3, dy);
    if (!pass.needs_gradient(0)) return;

    if (moments && sum_over_ranks) sum_over_ranks(sums);
    const Tensor corrections = Tensor::empty(device, {2, channels});
    auto* offsets = corrections.data<float>();
    const double* count = moments ? moments.data<double>() + 2 * channels : nullptr;
    in.stream().launch(kernels::ForEach<kernels::SettleBatchNormGradient>{
        channels,
        {channels, sums.data<double>(), count, kernel.figures.inverse_deviations, offsets, offsets + channels}});
    kernels::BatchNorm forward = kernel;
    forward.relu = kernel.relu && !masked;
    in.stream().launch(
        kernels::BatchNormGradient{forward, dy.operand(), offsets, offsets + channels, pass.gradient_for(0).operand()});
  }
};

/// Takes the statistics. The kernel that it returns has no output yet.
KeptBatchNorm settle(const Variable& x, const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const std::int64_t channels =
      channels_of("batch_norm", x, {weight, bias, options.running_mean, options.running_variance});
  const Tensor& in = x.value();
  const std::int64_t rows = in.size() / channels;
  Tensor moments;
  if (options.training) {
    moments = Tensor::empty(in.device(), {2 * channels + 1}, DType::fp64);
    in.stream().launch(kernels::ColumnMoments{rows, channels, in.operand(), moments.data<double>()});
    if (options.sum_over_ranks) options.sum_over_ranks(moments);
  }
  const Tensor all_figures = Tensor::empty(in.device(), {3, channels});
  const kernels::ColumnFigures figures = figures_in(all_figures, bias);
  in.stream().launch(kernels::ForEach<kernels::SettleBatchNorm>{
      channels,
      {channels, moments.data<double>(), weight.data<float>(), options.running_mean.data<float>(),
       options.running_variance.data<float>(), figures}});
  return {{rows, channels, in.operand(), {}, {}, figures, options.activation == Activation::relu},
          in,
          bias,
          all_figures,
          moments,
          options.sum_over_ranks};
}

bool takes_relu_bits(const kernels::BatchNorm& kernel, const Device& device) {
  const auto is_aligned = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data) % 16 == 0; };
  return device.preferred_layout().has_relu_bits && kernel.columns % 8 == 0 && is_aligned(kernel.in.data) &&
         is_aligned(kernel.residual.data) && is_aligned(kernel.figures.biases) &&
         is_aligned(kernel.residual_figures.biases);
}

}  // namespace

Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options) {
  return batch_norm(x, weight, bias, options, {options.residual});
}

Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options,
                    const DeferredBatchNorm& residual) {
  if (residual.values && residual.values.shape() != x.shape()) {
    throw Error(fmt::format("batch_norm: the residual has the shape {}, not {}", to_string(residual.values.shape()),
                            to_string(x.shape())));
  }
  const Variable w = weight.to(DType::fp32);
  const Variable b = bias.to(DType::fp32);
  KeptBatchNorm kept = settle(x, w.value(), b.value(), options);
  Device& device = kept.in.device();
  const Tensor y = Tensor::empty(device, x.shape(), Autocast::type_for(Op::batch_norm, {x.type()}));
  kernels::BatchNorm kernel = kept.kernel;
  kernel.out = y.operand();
  kernel.residual = residual.values.value().operand();
  kernel.residual_figures = figures_in(residual.figures, residual.bias);
  if (kernel.relu && residual.values && takes_relu_bits(kernel, device)) {
    kept.relu_cuts = Tensor::empty(device, {y.size() / 8}, DType::uint8);
    kept.kernel.relu_bits = kernel.relu_bits = kept.relu_cuts.data<std::uint8_t>();
  } else if (kernel.relu && residual.values) {
    kept.relu_cuts = y;
    kept.kernel.out = y.operand();
  }
  y.stream().launch(kernel);
  return Variable::result(y, {x, w, b, residual.values}, kept);
}

DeferredBatchNorm defer_batch_norm(const Variable& x, const Variable& weight, const Variable& bias,
                                   const BatchNormOptions& options) {
  // The input stands in for the result, which it can do only if they have one type.
  if (Autocast::type_for(Op::batch_norm, {x.type()}) != x.type()) return {batch_norm(x, weight, bias, options)};
  const Variable w = weight.to(DType::fp32);
  const Variable b = bias.to(DType::fp32);
  const KeptBatchNorm kept = settle(x, w.value(), b.value(), options);
  return {Variable::result(x.value(), {x, w, b, {}}, kept), kept.figures, kept.bias};
}

}  // namespace ringfuse::ops
