#pragma once

#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/window.hpp>

// Images are [batch, height, width, channels]: the layout that oneDNN and tensor cores are fastest in.

namespace ringfuse::ops {

using ringfuse::Window;

struct Conv2dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  Activation activation = Activation::none;
};

/// The weight is [filters, size, size, channels], and the optional bias [filters].
Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, Conv2dOptions options = {});

/// ReLU commutes with a maximum, so pooling with ReLU equals ReLU and then pooling, at a fraction of the work. The
/// window's size is at most 15.
Variable max_pool2d(const Variable& images, Window window, Activation activation = Activation::none);

/// The mean of each channel over the whole image: [batch, channels].
Variable mean_pool2d(const Variable& images);

/// Gives [batch, channels * height * width] in that order, as PyTorch does, so that the next layer's weights fit both.
Variable flatten_images(const Variable& images);

/// Gives [batch, values] for samples of any shape. Those of three dimensions are taken for images.
Variable flatten(const Variable& samples);

/// Internal. `max_pool2d` of a batch norm's result.
Variable pool_normalized(const DeferredBatchNorm& norm, Window window, Activation activation);

}  // namespace ringfuse::ops
