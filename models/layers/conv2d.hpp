#pragma once

#include <ringfuse/core/ops/image.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::models {

/// A 2-D convolution with a square kernel, on channels-last images.
class Conv2d final : public Module {
 public:
  /// Selects a convolution without a bias, padded so that only the stride shrinks the images.
  struct BeforeBatchNorm {
    std::int64_t stride = 1;
  };

  /// A convolution with a bias.
  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size,
         ops::Conv2dOptions options = {});

  Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size, BeforeBatchNorm how);

  Variable forward(const Variable& input) const;

 private:
  Parameter& weight_;
  Parameter* bias_ = nullptr;
  ops::Conv2dOptions options_;
};

}  // namespace ringfuse::models
