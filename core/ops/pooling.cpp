#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/ops/norm_common.hpp>
#include <ringfuse/core/ops/spatial.hpp>

namespace ringfuse::ops {
namespace {

using kernels::ResampleAxis;
using kernels::WindowAxis;

std::vector<WindowAxis> pooling_axes(SpatialOp op, const Shape& shape, const MaxPoolOptions& options) {
  std::vector<WindowAxis> axes =
      window_axes(op, shape, options.kernel_size, options.stride.empty() ? options.kernel_size : options.stride,
                  options.padding, options.dilation);
  for (const WindowAxis& axis : axes) {
    if (axis.padding < axis.size) continue;
    throw Error(fmt::format("{}: the padding is {}, but must be below the window's size of {}", op.name, axis.padding,
                            axis.size));
  }
  count_places(op, shape, axes, options.ceil_mode);
  return axes;
}

Variable pool_maxima(SpatialOp op, const DeferredBatchNorm& norm, const MaxPoolOptions& options,
                     Activation activation = Activation::none) {
  const Variable& x = norm.values;
  const std::vector<WindowAxis> axes = pooling_axes(op, x.shape(), options);
  const kernels::WindowGeometry images = geometry_of(x.shape()[0], axes, x.shape().back());
  if (constexpr std::int64_t exact_in_fp32 = 1 << 24; images.taps() > exact_in_fp32) {
    throw Error(fmt::format("{}: the window has {} values, but the limit is {}. Use amax", op.name, images.taps(),
                            exact_in_fp32));
  }
  Device& device = x.value().device();
  const Shape shape = spatial_shape(images.batch, axes, images.channels);
  const Tensor y = Tensor::empty(device, shape, Autocast::type_for(Op::max_pool2d, {x.type()}));
  const Tensor choice = Tensor::empty(device, shape, images.taps() <= UINT8_MAX ? DType::uint8 : DType::fp32);
  y.stream().launch(kernels::MaxPool{images, x.value().operand(), y.operand(), choice.operand(),
                                     activation == Activation::relu, stats_in(norm.stats, norm.bias)});

  return Variable::result(y, {x}, [images, choice](Backward& pass) {
    choice.stream().launch(
        kernels::MaxPoolGradient{images, pass.upstream().operand(), choice.operand(), pass.gradient_for(0).operand()});
  });
}

Variable resample(const Variable& x, const std::vector<ResampleAxis>& axes) {
  const auto images = geometry_of(x.shape()[0], axes, x.shape().back());
  const Tensor y = Tensor::empty(x.value().device(), spatial_shape(images.batch, axes, images.channels),
                                 Autocast::type_for(Op::mean_pool2d, {x.type()}));
  y.stream().launch(kernels::Resample{images, x.value().operand(), y.operand()});
  return Variable::result(y, {x}, [images](Backward& pass) {
    const Tensor& dy = pass.upstream();
    dy.stream().launch(kernels::Resample{images, dy.operand(), pass.gradient_for(0).operand(), /*is_gradient=*/true});
  });
}

Variable pool_averages(SpatialOp op, const Variable& x, const AvgPoolOptions& options) {
  const auto& [size, stride, padding, ceil_mode, counts_padding] = options;
  std::vector<ResampleAxis> axes;
  for (const WindowAxis& axis : pooling_axes(op, x.shape(), {size, stride, padding, 1, ceil_mode}))
    axes.push_back({axis, counts_padding ? ResampleAxis::Rule::padded_average : ResampleAxis::Rule::average});
  return resample(x, axes);
}

/// `factor` is the scale factor, or 0 if the size was given.
ResampleAxis interpolated_axis(std::int64_t length, std::int64_t places, double factor,
                               const InterpolateOptions& options) {
  using Rule = ResampleAxis::Rule;
  const WindowAxis axis{length, places};
  if (length == places || options.mode == Interpolation::area) return {axis, Rule::adaptive};
  const double scale = factor > 0 ? 1 / factor : static_cast<double>(length) / static_cast<double>(places);
  if (options.mode == Interpolation::nearest || options.mode == Interpolation::nearest_exact) {
    // PyTorch rounds the scale to fp32, which decides the ties.
    return {axis, Rule::nearest, static_cast<float>(scale), options.mode == Interpolation::nearest ? 0 : 0.5};
  }
  if (!options.align_corners) return {axis, Rule::linear, scale, 0.5};
  return {axis, Rule::linear, places == 1 ? 0 : static_cast<double>(length - 1) / static_cast<double>(places - 1)};
}

Variable interpolate_axes(SpatialOp op, const Variable& x, const InterpolateOptions& options) {
  const Shape lengths = spatial_lengths(op, x.shape());
  std::vector<double> factors = options.scale_factor;
  if (factors.size() > 1 && factors.size() != lengths.size()) {
    throw Error(fmt::format("{}: scale_factor is {}, but needs one value, or one for each spatial axis of {}", op.name,
                            factors, to_string(x.shape())));
  }
  const Shape size = factors.empty() ? options.size.for_axes(lengths.size(), op.name, "the size") : Shape();
  factors.resize(lengths.size(), factors.empty() ? 0 : factors[0]);
  std::vector<ResampleAxis> axes;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const double places =
        size.empty() ? std::floor(static_cast<double>(lengths[i]) * factors[i]) : static_cast<double>(size[i]);
    if (std::isnan(places) || places < 1 || places > INT32_MAX) {
      throw Error(fmt::format("{}: axis {} of {} would get a length of {}, which must be from 1 to {}", op.name, i + 1,
                              to_string(x.shape()), places, INT32_MAX));
    }
    axes.push_back(interpolated_axis(lengths[i], static_cast<std::int64_t>(places), factors[i], options));
  }
  return resample(x, axes);
}

Variable pool_to_size(SpatialOp op, const Variable& x, const PerAxis& size) {
  return interpolate_axes(op, x, {.size = size, .mode = Interpolation::area});
}

}  // namespace

Variable max_pool(const Variable& x, const MaxPoolOptions& options) { return pool_maxima({"max_pool"}, {x}, options); }

Variable max_pool1d(const Variable& x, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool1d", 1}, {x}, options);
}

template <class>
Variable max_pool2d(const Variable& images, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool2d", 2}, {images}, options);
}
template Variable max_pool2d<>(const Variable&, const MaxPoolOptions&);

Variable max_pool2d(const Variable& images, Window window, Activation activation) {
  return pool_normalized({images}, window, activation);
}

Variable pool_normalized(const DeferredBatchNorm& norm, Window window, Activation activation) {
  return pool_maxima({"max_pool2d", 2}, norm, {window.size, window.stride, window.padding}, activation);
}

Variable max_pool3d(const Variable& x, const MaxPoolOptions& options) {
  return pool_maxima({"max_pool3d", 3}, {x}, options);
}

Variable avg_pool(const Variable& x, const AvgPoolOptions& options) { return pool_averages({"avg_pool"}, x, options); }

Variable avg_pool1d(const Variable& x, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool1d", 1}, x, options);
}

Variable avg_pool2d(const Variable& x, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool2d", 2}, x, options);
}

Variable avg_pool3d(const Variable& x, const AvgPoolOptions& options) {
  return pool_averages({"avg_pool3d", 3}, x, options);
}

Variable adaptive_avg_pool(const Variable& x, const PerAxis& output_size) {
  return pool_to_size({"adaptive_avg_pool"}, x, output_size);
}

Variable adaptive_avg_pool1d(const Variable& x, const PerAxis& output_size) {
  return pool_to_size({"adaptive_avg_pool1d", 1}, x, output_size);
}

Variable adaptive_avg_pool2d(const Variable& x, const PerAxis& output_size) {
  return pool_to_size({"adaptive_avg_pool2d", 2}, x, output_size);
}

Variable adaptive_avg_pool3d(const Variable& x, const PerAxis& output_size) {
  return pool_to_size({"adaptive_avg_pool3d", 3}, x, output_size);
}

Variable interpolate(const Variable& x, const InterpolateOptions& options) {
  const std::size_t axes =
      options.mode == Interpolation::bilinear ? 2 : (options.mode == Interpolation::trilinear ? 3 : 0);
  if (options.size.empty() == options.scale_factor.empty())
    throw Error("interpolate: give either size or scale_factor");
  if (options.align_corners && axes == 0 && options.mode != Interpolation::linear)
    throw Error("interpolate: align_corners needs the mode linear, bilinear or trilinear");
  return interpolate_axes({"interpolate", axes}, x, options);
}

}  // namespace ringfuse::ops
