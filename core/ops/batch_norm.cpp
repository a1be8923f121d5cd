#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {
namespace {

/// Batch norm's backward function, with the tensors saved for it. `kernel` points into them.
struct SavedBatchNorm {
  kernels::BatchNorm kernel;
  Tensor in;
  Tensor bias;
  Tensor stats;
  Tensor moments;  ///< Only in training.
  SumOverRanks sum_over_ranks;
  Tensor relu_mask{};  ///< Only with both a residual and ReLU: ReLU's bits, or else the output.

  void operator()(Backward& pass) const {
    Device& device = in.device();
    const std::int64_t channels = kernel.columns;
    const auto [upstream, second] = relu_mask ? pass.upstream_terms() : std::array{pass.upstream(), Tensor()};
    const Tensor masked = relu_mask ? Tensor::empty(device, in.shape(), upstream.type()) : Tensor();
    const Tensor sums = Tensor::empty(device, {2, channels}, DType::fp64);
    const Tensor grad_weight = gradient_or_scratch(pass, 1, bias);
    const Tensor grad_bias = gradient_or_scratch(pass, 2, bias);
    in.stream().launch(kernels::BatchNormSums{kernel, upstream.operand(), masked.operand(), sums.data<double>(),
                                              grad_weight.data<float>(), grad_bias.data<float>(), second.operand()});
    const Tensor& dy = masked ? masked : upstream;
    pass.pass_on(3, dy);
    if (!pass.needs_gradient(0)) return;

    if (moments && sum_over_ranks) sum_over_ranks(sums);
    const Tensor corrections = Tensor::empty(device, {2, channels});
    auto* offsets = corrections.data<float>();
    const double* count = moments ? moments.data<double>() + 2 * channels : nullptr;
    in.stream().launch(kernels::ForEach<kernels::FinalizeBatchNormGradient>{
        channels,
        {channels, sums.data<double>(), count, kernel.stats.inverse_deviations, offsets, offsets + channels}});
    kernels::BatchNorm forward = kernel;
    forward.relu = kernel.relu && !masked;
    in.stream().launch(
        kernels::BatchNormGradient{forward, dy.operand(), offsets, offsets + channels, pass.gradient_for(0).operand()});
  }
};

/// Computes the statistics. The kernel that it returns has no output yet.
SavedBatchNorm compute_statistics(const Variable& x, const Tensor& weight, const Tensor& bias,
                                  const BatchNormOptions& options) {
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
  const Tensor all_stats = Tensor::empty(in.device(), {3, channels});
  const kernels::ChannelStats stats = stats_in(all_stats, bias);
  in.stream().launch(kernels::ForEach<kernels::FinalizeBatchNormStats>{
      channels,
      {channels, moments.data<double>(), weight.data<float>(), options.running_mean.data<float>(),
       options.running_variance.data<float>(), stats}});
  return {{rows, channels, in.operand(), {}, {}, stats, options.activation == Activation::relu},
          in,
          bias,
          all_stats,
          moments,
          options.sum_over_ranks};
}

bool takes_relu_bits(const kernels::BatchNorm& kernel, const Device& device) {
  const auto is_aligned = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data) % 16 == 0; };
  return device.preferred_layout().has_relu_bits && kernel.columns % 8 == 0 && is_aligned(kernel.in.data) &&
         is_aligned(kernel.residual.data) && is_aligned(kernel.stats.biases) &&
         is_aligned(kernel.residual_stats.biases);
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
  SavedBatchNorm saved = compute_statistics(x, w.value(), b.value(), options);
  Device& device = saved.in.device();
  const Tensor y = Tensor::empty(device, x.shape(), Autocast::type_for(Op::batch_norm, {x.type()}));
  kernels::BatchNorm kernel = saved.kernel;
  kernel.out = y.operand();
  kernel.residual = residual.values.value().operand();
  kernel.residual_stats = stats_in(residual.stats, residual.bias);
  if (kernel.relu && residual.values && takes_relu_bits(kernel, device)) {
    saved.relu_mask = Tensor::empty(device, {y.size() / 8}, DType::uint8);
    saved.kernel.relu_bits = kernel.relu_bits = saved.relu_mask.data<std::uint8_t>();
  } else if (kernel.relu && residual.values) {
    saved.relu_mask = y;
    saved.kernel.out = y.operand();
  }
  y.stream().launch(kernel);
  return Variable::result(y, {x, w, b, residual.values}, saved);
}

DeferredBatchNorm defer_batch_norm(const Variable& x, const Variable& weight, const Variable& bias,
                                   const BatchNormOptions& options) {
  // The input stands in for the result, which it can do only if they have one type.
  if (Autocast::type_for(Op::batch_norm, {x.type()}) != x.type()) return {batch_norm(x, weight, bias, options)};
  const Variable w = weight.to(DType::fp32);
  const Variable b = bias.to(DType::fp32);
  const SavedBatchNorm saved = compute_statistics(x, w.value(), b.value(), options);
  return {Variable::result(x.value(), {x, w, b, {}}, saved), saved.stats, saved.bias};
}

}  // namespace ringfuse::ops
