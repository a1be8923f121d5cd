#pragma once

#include <ringfuse/core/ops/convolution.hpp>
#include <ringfuse/models/module.hpp>

// Convolutions on channels-last inputs, with PyTorch's initial values. Conv2d is in conv2d.hpp.

namespace ringfuse::models {

/// A convolution over as many axes as `kernel_size` has.
class Conv : public Module {
 public:
  using Options = ops::ConvOptions;

  Conv(Initializer& init, std::int64_t channels, std::int64_t filters, const Shape& kernel_size, Options options = {},
       bool bias = true);

  Variable forward(const Variable& input) const;

 protected:
  /// For a layer with other initial values.
  Conv(const Tensor& weight, const Tensor& bias, Options options);

 private:
  Parameter& weight_;
  Parameter* bias_ = nullptr;
  Options options_;
};

/// A transposed convolution over as many axes as `kernel_size` has.
class ConvTranspose : public Module {
 public:
  using Options = ops::ConvTransposeOptions;

  ConvTranspose(Initializer& init, std::int64_t channels, std::int64_t filters, const Shape& kernel_size,
                Options options = {}, bool bias = true);

  Variable forward(const Variable& input) const;

 private:
  Parameter& weight_;
  Parameter* bias_ = nullptr;
  Options options_;
};

/// A layer with a fixed number of axes, so that one kernel size can stand for all.
template <class Layer, std::size_t Axes>
class WithAxes final : public Layer {
 public:
  WithAxes(Initializer& init, std::int64_t channels, std::int64_t filters, const PerAxis& kernel_size,
           Layer::Options options = {}, bool bias = true)
      : Layer(init, channels, filters, kernel_size.for_axes(Axes, "a convolution", "kernel_size"), std::move(options),
              bias) {}
};

using Conv1d = WithAxes<Conv, 1>;
using Conv3d = WithAxes<Conv, 3>;
using ConvTranspose1d = WithAxes<ConvTranspose, 1>;
using ConvTranspose2d = WithAxes<ConvTranspose, 2>;
using ConvTranspose3d = WithAxes<ConvTranspose, 3>;

}  // namespace ringfuse::models
