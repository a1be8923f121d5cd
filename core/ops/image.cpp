#include <string_view>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {
namespace {

using kernels::Convolution;
using kernels::ImageGeometry;

ImageGeometry geometry_of(std::string_view op, const Shape& shape, Window window) {
  if (shape.size() != 4 || shape[3] < 1) {
    throw Error(fmt::format("{}: got {}, but needs [batch, height, width, channels]", op, to_string(shape)));
  }
  if (window.size < 1 || window.stride < 1 || window.padding < 0 || window.padding >= window.size ||
      window.places(shape[1]) < 1 || window.places(shape[2]) < 1) {
    throw Error(fmt::format("{}: a window of size {}, stride {} and padding {} does not fit images of {}x{}", op,
                            window.size, window.stride, window.padding, shape[1], shape[2]));
  }
  return {shape[0], shape[1], shape[2], shape[3], window};
}

/// `x`, `weight` and `bias` must have the same type.
Variable typed_conv2d(const Variable& x, const Variable& weight, const Variable& bias, const ImageGeometry& images,
                      bool relu) {
  const std::int64_t filters = weight.shape()[0];
  const Tensor y =
      Tensor::empty(x.value().device(), {images.batch, images.out_height(), images.out_width(), filters}, x.type());
  y.stream().launch(Convolution{Convolution::Pass::forward, images, filters, x.value().operand(),
                                weight.value().operand(), y.operand(), bias.value().operand(), relu});

  return Variable::result(
      y, {x, weight, bias}, [=, in = x.value(), w = weight.value(), saved = relu ? y : Tensor()](Backward& pass) {
        const Tensor dy = gradient_before_relu(pass.upstream(), saved);
        const Tensor db = pass.needs_gradient(2) ? pass.gradient_for(2) : Tensor();
        if (pass.needs_gradient(1)) {
          dy.stream().launch(Convolution{Convolution::Pass::weight_gradient, images, filters, in.operand(),
                                         pass.gradient_for(1).operand(), dy.operand(), db.operand()});
        } else if (db) {
          dy.stream().launch(kernels::ColumnSum{dy.operand(), db.operand(), dy.size() / filters, filters});
        }
        if (pass.needs_gradient(0)) {
          dy.stream().launch(Convolution{Convolution::Pass::input_gradient, images, filters,
                                         pass.gradient_for(0).operand(), w.operand(), dy.operand()});
        }
      });
}

}  // namespace

Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, Conv2dOptions options) {
  const Shape& filter = weight.shape();
  if (filter.size() != 4 || filter[0] < 1 || filter[1] != filter[2] || images.shape().size() != 4 ||
      filter[3] != images.shape()[3] || (bias && bias.shape() != Shape{filter[0]})) {
    throw Error(fmt::format(
        "conv2d: got {}, {} and {}, but needs [batch, height, width, channels], [filters, size, size, channels] and "
        "[filters]",
        to_string(images.shape()), to_string(filter), to_string(bias.shape())));
  }
  const ImageGeometry geometry = geometry_of("conv2d", images.shape(), {filter[1], options.stride, options.padding});
  const DType type = Autocast::type_for(Op::conv2d, {images.type(), weight.type()});
  return typed_conv2d(images.to(type), weight.to(type), bias.to(type), geometry,
                      options.activation == Activation::relu);
}

Variable max_pool2d(const Variable& images, Window window, Activation activation) {
  return pool_normalized({images}, window, activation);
}

Variable pool_normalized(const DeferredBatchNorm& norm, Window window, Activation activation) {
  const Variable& images = norm.values;
  const ImageGeometry geometry = geometry_of("max_pool2d", images.shape(), window);
  if (window.size * window.size > kernels::MaxPool::no_choice) {
    throw Error(fmt::format("max_pool2d: the window's size is {}, but the limit is 15", window.size));
  }
  Device& device = images.value().device();
  const Shape shape{geometry.batch, geometry.out_height(), geometry.out_width(), geometry.channels};
  const Tensor y = Tensor::empty(device, shape, Autocast::type_for(Op::max_pool2d, {images.type()}));
  const Tensor choice = Tensor::empty(device, shape, DType::uint8);
  y.stream().launch(kernels::MaxPool{geometry, images.value().operand(), y.operand(), choice.data<std::uint8_t>(),
                                     activation == Activation::relu, stats_in(norm.stats, norm.bias)});

  return Variable::result(y, {images}, [geometry, choice](Backward& pass) {
    choice.stream().launch(kernels::MaxPoolGradient{geometry, pass.upstream().operand(), choice.data<std::uint8_t>(),
                                                    pass.gradient_for(0).operand()});
  });
}

Variable mean_pool2d(const Variable& images) {
  const auto [batch, height, width, channels, window] = geometry_of("mean_pool2d", images.shape(), {});
  const Tensor y =
      Tensor::empty(images.value().device(), {batch, channels}, Autocast::type_for(Op::mean_pool2d, {images.type()}));
  const kernels::MeanPool forward{batch, height * width, channels, images.value().operand(), y.operand()};
  y.stream().launch(forward);
  return Variable::result(y, {images}, [forward](Backward& pass) {
    kernels::MeanPool pool = forward;
    pool.images = pass.gradient_for(0).operand();
    pool.means = pass.upstream().operand();
    pass.upstream().stream().launch(kernels::MeanPoolGradient{pool});
  });
}

Variable flatten_images(const Variable& images) {
  const ImageGeometry geometry = geometry_of("flatten_images", images.shape(), {});
  const std::int64_t batch = geometry.batch;
  const std::int64_t pixels = geometry.height * geometry.width;
  const std::int64_t channels = geometry.channels;
  const Shape shape{batch, channels * pixels};
  if (channels == 1 || pixels == 1) return reshape(images, shape);

  const Tensor y = Tensor::empty(images.value().device(), shape, images.type());
  y.stream().launch(kernels::Transpose{images.value().operand(), y.operand(), batch, pixels, channels});
  return Variable::result(y, {images}, [=](Backward& pass) {
    const Tensor& dy = pass.upstream();
    dy.stream().launch(kernels::Transpose{dy.operand(), pass.gradient_for(0).operand(), batch, channels, pixels});
  });
}

Variable flatten(const Variable& samples) {
  const Shape& shape = samples.shape();
  if (shape.empty()) throw Error("flatten: got a scalar, but needs [batch, ...]");
  if (shape.size() == 4) return flatten_images(samples);
  return reshape(samples, {shape[0], element_count({shape.begin() + 1, shape.end()})});
}

}  // namespace ringfuse::ops
