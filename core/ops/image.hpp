#pragma once

#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/window.hpp>

// Ops on images. Images are channels-last, [batch, height, width, channels], which is the layout that oneDNN and tensor
// cores are fastest in.

namespace ringfuse::ops {

using ringfuse::Window;

struct Conv2dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  Activation activation = Activation::none;
};

/// A 2-D convolution. The weight is [filters, size, size, channels], and the optional bias is [filters].
Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, Conv2dOptions options = {});

/// Max pooling, with a window of size 15 at most. With `Activation::relu` it equals ReLU followed by pooling, at a
/// fraction of the work.
Variable max_pool2d(const Variable& images, Window window, Activation activation = Activation::none);

/// Global average pooling: returns [batch, channels].
Variable mean_pool2d(const Variable& images);

/// Flattens to [batch, channels * height * width] in PyTorch's order, so that the next layer's weights are
/// interchangeable with PyTorch's.
Variable flatten_images(const Variable& images);

/// Flattens samples of any shape to [batch, values]. Samples of three dimensions are treated as images.
Variable flatten(const Variable& samples);

/// Internal. `max_pool2d` of a batch norm's result.
Variable pool_normalized(const DeferredBatchNorm& norm, Window window, Activation activation);

}  // namespace ringfuse::ops
