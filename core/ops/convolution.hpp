#pragma once

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/window.hpp>

// Convolutions over one to three spatial axes. Inputs are channels-last, [batch, spatial..., channels]. So are weights:
// PyTorch's second dimension comes last.

namespace ringfuse::ops {

struct ConvOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  Activation activation = Activation::none;
};

struct ConvTransposeOptions {
  PerAxis stride = 1;
  PerAxis padding = 0;
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
};

/// The weight is [filters, kernel..., channels / groups], and the optional bias is [filters]. `conv` takes any number
/// of spatial axes, and the others check it.
Variable conv(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options = {});
Variable conv1d(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options = {});
Variable conv3d(const Variable& x, const Variable& weight, const Variable& bias, const ConvOptions& options = {});

/// The options that are the same for both axes of an image.
struct Conv2dOptions {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  Activation activation = Activation::none;
};

Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, Conv2dOptions options = {});

/// The second overload is a template, so that braces which fit both kinds of options are not ambiguous.
template <class = void>
Variable conv2d(const Variable& images, const Variable& weight, const Variable& bias, const ConvOptions& options);

/// The weight is [channels, kernel..., filters / groups], and the optional bias is [filters].
Variable conv_transpose(const Variable& x, const Variable& weight, const Variable& bias,
                        const ConvTransposeOptions& options = {});
Variable conv_transpose1d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options = {});
Variable conv_transpose2d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options = {});
Variable conv_transpose3d(const Variable& x, const Variable& weight, const Variable& bias,
                          const ConvTransposeOptions& options = {});

}  // namespace ringfuse::ops
