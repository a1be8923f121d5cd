#pragma once

#include <ringfuse/core/ops/convolution.hpp>
#include <ringfuse/core/ops/norm.hpp>
#include <ringfuse/core/ops/pooling.hpp>

// Ops on images. Images are channels-last, [batch, height, width, channels], which is the layout that oneDNN and tensor
// cores are fastest in.

namespace ringfuse::ops {

using ringfuse::Window;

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
