#pragma once

#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/models/layers/conv.hpp>

namespace ringfuse::models {

/// A 2-D convolution on channels-last images.
class Conv2d final : public Conv {
 public:
  /// Selects a convolution without a bias, padded so that only the stride shrinks the images.
  struct BeforeBatchNorm {
    std::int64_t stride = 1;
  };

  /// A square kernel with He initialisation, and a bias that starts at zero.
  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size,
         ops::Conv2dOptions options = {});

  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size, BeforeBatchNorm how);

  /// As the other ranks: with all options, and PyTorch's initial values. It is a template, so that arguments which fit
  /// the first constructor go there.
  template <class = void>
  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, const PerAxis& kernel_size,
         Options options = {}, bool bias = true)
      : Conv(init, channels, filters, kernel_size.for_axes(2, "Conv2d", "kernel_size"), std::move(options), bias) {}
};

}  // namespace ringfuse::models
