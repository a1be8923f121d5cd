#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/core/ops/spatial.hpp>

namespace ringfuse::ops {

Variable mean_pool2d(const Variable& images) {
  const std::int64_t pixels = element_count(spatial_lengths({"mean_pool2d", 2}, images.shape()));
  const std::int64_t batch = images.shape()[0];
  const std::int64_t channels = images.shape()[3];
  const Tensor y =
      Tensor::empty(images.value().device(), {batch, channels}, Autocast::type_for(Op::mean_pool2d, {images.type()}));
  const kernels::MeanPool forward{batch, pixels, channels, images.value().operand(), y.operand()};
  y.stream().launch(forward);
  return Variable::result(y, {images}, [forward](Backward& pass) {
    kernels::MeanPool pool = forward;
    pool.images = pass.gradient_for(0).operand();
    pool.means = pass.upstream().operand();
    pass.upstream().stream().launch(kernels::MeanPoolGradient{pool});
  });
}

Variable flatten_images(const Variable& images) {
  const std::int64_t pixels = element_count(spatial_lengths({"flatten_images", 2}, images.shape()));
  const std::int64_t batch = images.shape()[0];
  const std::int64_t channels = images.shape()[3];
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
