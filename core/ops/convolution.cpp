#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/convolution.hpp>
#include <ringfuse/core/ops/spatial.hpp>
#include <ringfuse/core/ops/view.hpp>

namespace ringfuse::ops {
namespace {

using kernels::Convolution;
using kernels::WindowAxis;

/// A convolution's sizes. A transposed one reads the kernel's output, and writes its input.
struct ConvPlan {
  Convolution sizes;
  Shape result;
  bool is_transposed = false;
  bool relu = false;

  /// `x` and `y` stand for the op's input and result, or for their gradients.
  void launch(Convolution::Pass pass, const Tensor& x, const Tensor& weight, const Tensor& y,
              const Tensor& bias = {}) const {
    Convolution conv = sizes;
    conv.pass = pass;
    conv.input = (is_transposed ? y : x).operand();
    conv.weight = weight.operand();
    conv.output = (is_transposed ? x : y).operand();
    conv.bias = bias.operand();
    conv.relu = relu && pass == Convolution::Pass::forward;
    y.stream().launch(conv);
  }
};

/// `x`, `weight` and `bias` must have the same type.
Variable typed_conv(const ConvPlan& plan, const Variable& x, const Variable& weight, const Variable& bias) {
  using Pass = Convolution::Pass;
  const Tensor y = Tensor::empty(x.value().device(), plan.result, x.type());
  plan.launch(plan.is_transposed ? Pass::input_gradient : Pass::forward, x.value(), weight.value(), y, bias.value());

  const Tensor in = weight.tracks_gradient() ? x.value() : Tensor();
  return Variable::result(
      y, {x, weight, bias}, [plan, in, w = weight.save(), saved = plan.relu ? y : Tensor()](Backward& pass) {
        const Tensor dy = gradient_before_relu(pass.upstream(), saved);
        const Tensor db = pass.needs_gradient(2) ? pass.gradient_for(2) : Tensor();
        const bool fuses_bias = pass.needs_gradient(1) && !plan.is_transposed;
        if (pass.needs_gradient(1))
          plan.launch(Pass::weight_gradient, in, pass.gradient_for(1), dy, fuses_bias ? db : Tensor());
        if (db && !fuses_bias)
          dy.stream().launch(kernels::ColumnSum{dy.operand(), db.operand(), dy.size() / db.size(), db.size()});
        if (pass.needs_gradient(0))
          plan.launch(plan.is_transposed ? Pass::forward : Pass::input_gradient, pass.gradient_for(0), w.get(), dy);
      });
}

Variable autocast_conv(const ConvPlan& plan, const Variable& x, const Variable& weight, const Variable& bias) {
  const DType type = Autocast::type_for(Op::conv2d, {x.type(), weight.type()});
  return typed_conv(plan, x.to(type), weight.to(type), bias.to(type));
}

/// Returns the kernel's size. Throws an Error unless the three shapes fit each other.
Shape checked_kernel_size(SpatialOp op, const Variable& x, const Variable& weight, const Variable& bias,
                          std::int64_t groups, bool is_transposed) {
  const Shape& filter = weight.shape();
  const std::string in_groups = groups == 1 ? "" : fmt::format(" in {} groups", groups);
  if (has_spatial_axes(op, x.shape()) && filter.size() == x.shape().size() && weight.size() > 0 && groups > 0 &&
      filter[0] % groups == 0) {
    const std::int64_t ungrouped = filter.back() * groups;
    if (const std::int64_t channels = is_transposed ? filter[0] : ungrouped; x.shape().back() != channels) {
      throw Error(fmt::format("{}: the input {} has {} channels, which come last, but the weight {} takes {}{}",
                              op.name, to_string(x.shape()), x.shape().back(), to_string(filter), channels, in_groups));
    }
    if (!bias || bias.shape() == Shape{is_transposed ? ungrouped : filter[0]})
      return {filter.begin() + 1, filter.end() - 1};
  }
  throw Error(fmt::format("{}: got {}, {} and {}{}, but needs {}, [{}, kernel..., {}{}] and [filters]", op.name,
                          to_string(x.shape()), to_string(filter), to_string(bias.shape()), in_groups,
                          spatial_layout(op), is_transposed ? "channels" : "filters",
                          is_transposed ? "filters" : "channels", groups == 1 ? "" : " / groups"));
}

Variable convolve(SpatialOp op, const Variable& x, const Variable& weight, const Variable& bias,
                  const ConvOptions& options) {
  const Shape size = checked_kernel_size(op, x, weight, bias, options.groups, /*is_transposed=*/false);
  std::vector<WindowAxis> axes = window_axes(op, x.shape(), size, options.stride, options.padding, options.dilation);
  count_places(op, x.shape(), axes);
  const std::int64_t batch = x.shape()[0];
  const std::int64_t filters = weight.shape()[0];
  return autocast_conv(
      {.sizes = {.images = geometry_of(batch, axes, x.shape().back()), .filters = filters, .groups = options.groups},
       .result = spatial_shape(batch, axes, filters),
       .relu = options.activation == Activation::relu},
      x, weight, bias);
}

Variable convolve_transposed(SpatialOp op, const Variable& x, const Variable& weight, const Variable& bias,
                             const ConvTransposeOptions& options) {
  const Shape size = checked_kernel_size(op, x, weight, bias, options.groups, /*is_transposed=*/true);
  std::vector<WindowAxis> axes = window_axes(op, x.shape(), size, options.stride, options.padding, options.dilation);
  const Shape extra = options.output_padding.for_axes(axes.size(), op.name, "output_padding");
  // The libraries take an output padding below the stride only. Each whole stride of it is one more input of zero.
  Shape zeros(2 * (axes.size() + 1));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    WindowAxis& axis = axes[i];
    if (extra[i] < 0 || extra[i] >= std::max(axis.stride, axis.dilation)) {
      throw Error(fmt::format("{}: output_padding is {}, but must be from 0 to below the stride or the dilation",
                              op.name, to_string(extra)));
    }
    axis.places = axis.length + extra[i] / axis.stride;
    zeros[2 * (axes.size() - i) + 1] = axis.places - axis.length;
    axis.length = (axis.length - 1) * axis.stride + axis.span() + extra[i] - 2 * axis.padding;
    if (axis.length < 1) {
      throw Error(fmt::format("{}: a padding of {} leaves nothing of the result for {} and {}", op.name, axis.padding,
                              to_string(x.shape()), to_string(weight.shape())));
    }
  }
  const std::int64_t batch = x.shape()[0];
  const std::int64_t channels = x.shape().back();
  const std::int64_t filters = weight.shape().back() * options.groups;
  return autocast_conv(
      {.sizes = {.images = geometry_of(batch, axes, filters), .filters = channels, .groups = options.groups},
       .result = spatial_shape(batch, axes, filters, &WindowAxis::length),
       .is_transposed = true},
      std::ranges::max(zeros) > 0 ? pad(x, zeros) : x, weight, bias);
}

}  // namespace

Variable conv(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options) {
  return convolve({"conv"}, x, weight, bias, options);
}

Variable conv1d(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options) {
  return convolve({"conv1d", 1}, x, weight, bias, options);
}

template <class>
Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, const ConvOptions& options) {
  return convolve({"conv2d", 2}, images, weight, bias, options);
}
template Variable conv2d<>(const Variable&, const Variable&, const Variable&, const ConvOptions&);

Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, Conv2dOptions options) {
  return conv2d<>(images, weight, bias, {options.stride, options.padding, 1, 1, options.activation});
}

Variable conv3d(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options) {
  return convolve({"conv3d", 3}, x, weight, bias, options);
}

Variable conv_transpose(const Variable& x, const Variable& weight, const Variable& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose"}, x, weight, bias, options);
}

Variable conv_transpose1d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose1d", 1}, x, weight, bias, options);
}

Variable conv_transpose2d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose2d", 2}, x, weight, bias, options);
}

Variable conv_transpose3d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options) {
  return convolve_transposed({"conv_transpose3d", 3}, x, weight, bias, options);
}

}  // namespace ringfuse::ops
