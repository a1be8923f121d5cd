#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/norm.hpp>

namespace ringfuse::ops {
namespace {

std::int64_t channels_of(std::string_view op, const Variable& x, std::initializer_list<Tensor> per_channel) {
  const std::int64_t channels = x.shape().empty() ? 0 : x.shape().back();
  for (const Tensor& each : per_channel) {
    if (channels > 0 && each.shape() == Shape{channels} && each.type() == DType::fp32) continue;
    throw Error(fmt::format("{}: got {} and {} {}, but needs [..., channels] and fp32 [channels]", op,
                            to_string(x.shape()), name_of(each.type()), to_string(each.shape())));
  }
  return channels;
}

/// The kernels write all gradients, so one that is not needed goes to a tensor that is thrown away.
Tensor gradient_or_scrap(Backward& pass, std::size_t input, const Tensor& like) {
  return pass.needs_gradient(input) ? pass.gradient_for(input)
                                    : Tensor::empty(like.device(), like.shape(), like.type());
}

/// What backward needs of a batch norm. `kernel` points into the tensors.
struct KeptBatchNorm {
  kernels::BatchNorm kernel;
  Tensor in;
  Tensor out;  ///< Only with both a residual and ReLU.
  Tensor bias;
  Tensor figures;
  Tensor moments;  ///< Only in training.
  SumOverRanks sum_over_ranks;

  void operator()(Backward& pass) const {
    Device& device = in.device();
    const std::int64_t channels = kernel.columns;
    const Tensor masked = out ? Tensor::empty(device, out.shape(), out.type()) : Tensor();
    const Tensor sums = Tensor::empty(device, {2, channels}, DType::fp64);
    const Tensor of_weight = gradient_or_scrap(pass, 1, bias);
    const Tensor of_bias = gradient_or_scrap(pass, 2, bias);
    in.stream().launch(kernels::BatchNormSums{kernel, pass.upstream().operand(), masked.operand(), sums.data<double>(),
                                              of_weight.data<float>(), of_bias.data<float>()});
    const Tensor& dy = masked ? masked : pass.upstream();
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

}  // namespace

Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias) {
  const Tensor w = weight.to(DType::fp32).value();
  const Tensor b = bias.to(DType::fp32).value();
  const std::int64_t columns = channels_of("layer_norm", x, {w, b});
  const std::int64_t rows = x.value().size() / columns;
  const Tensor y = Tensor::empty(w.device(), x.shape(), Autocast::type_for(Op::layer_norm, {x.type()}));
  const Tensor figures = Tensor::empty(w.device(), {2, rows});
  // Of an fp32 residual stream, backward keeps no more than of the 16-bit values around it.
  const bool keeps_normal = x.tracks_gradient() && size_of(y.type()) < size_of(x.type());
  const Tensor normal = keeps_normal ? Tensor::empty(w.device(), y.shape(), y.type()) : Tensor();
  kernels::LayerNorm forward{rows,
                             columns,
                             x.value().operand(),
                             y.operand(),
                             w.data<float>(),
                             b.data<float>(),
                             figures.data<float>(),
                             figures.data<float>() + rows,
                             normal.operand()};
  y.stream().launch(forward);
  forward.out = {};
  forward.bias = nullptr;
  if (keeps_normal) forward.in = {};

  const auto backward = [forward, w, figures, kept = keeps_normal ? normal : x.value()](Backward& pass) {
    const Tensor so_far = pass.needs_gradient(0) ? pass.take_gradient_so_far(0) : Tensor();
    const Tensor dx = gradient_or_scrap(pass, 0, kept);
    const Tensor of_weight = gradient_or_scrap(pass, 1, w);
    const Tensor of_bias = gradient_or_scrap(pass, 2, w);
    figures.stream().launch(kernels::LayerNormGradient{forward, pass.upstream().operand(), so_far.operand(),
                                                       dx.operand(), of_weight.data<float>(), of_bias.data<float>()});
  };
  return Variable::result(y, {x, weight.to(DType::fp32), bias.to(DType::fp32)}, backward);
}

Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options) {
  const Variable w = weight.to(DType::fp32);
  const Variable b = bias.to(DType::fp32);
  const std::int64_t channels =
      channels_of("batch_norm", x, {w.value(), b.value(), options.running_mean, options.running_variance});
  if (options.residual && options.residual.shape() != x.shape()) {
    throw Error(fmt::format("batch_norm: the residual has the shape {}, not {}", to_string(options.residual.shape()),
                            to_string(x.shape())));
  }
  const Tensor& in = x.value();
  const std::int64_t rows = in.size() / channels;
  Tensor moments;
  if (options.training) {
    moments = Tensor::empty(in.device(), {2 * channels + 1}, DType::fp64);
    in.stream().launch(kernels::ColumnMoments{rows, channels, in.operand(), moments.data<double>()});
    if (options.sum_over_ranks) options.sum_over_ranks(moments);
  }

  const Tensor all_figures = Tensor::empty(in.device(), {3, channels});
  auto* first = all_figures.data<float>();
  const kernels::ColumnFigures figures{first, first + channels, first + 2 * channels, b.value().data<float>()};
  in.stream().launch(kernels::ForEach<kernels::SettleBatchNorm>{
      channels,
      {channels, moments.data<double>(), w.value().data<float>(), options.running_mean.data<float>(),
       options.running_variance.data<float>(), figures}});

  const bool relu = options.activation == Activation::relu;
  const Tensor y = Tensor::empty(in.device(), x.shape(), Autocast::type_for(Op::batch_norm, {x.type()}));
  kernels::BatchNorm kernel{rows,        channels, in.operand(), options.residual.value().operand(),
                            y.operand(), figures,  relu};
  in.stream().launch(kernel);
  const Tensor out = relu && options.residual ? y : Tensor();
  kernel.residual = {};
  kernel.out = out.operand();
  return Variable::result(y, {x, w, b, options.residual},
                          KeptBatchNorm{kernel, in, out, b.value(), all_figures, moments, options.sum_over_ranks});
}

}  // namespace ringfuse::ops
