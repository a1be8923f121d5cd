#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/models/layers/conv.hpp>

namespace ringfuse::models {
namespace {

/// [first, kernel..., last / groups].
Shape conv_weight_shape(std::int64_t first, const Shape& kernel_size, std::int64_t last, std::int64_t groups) {
  if (kernel_size.empty() || kernel_size.size() > 3 || std::ranges::min(kernel_size) < 1) {
    throw Error(fmt::format("a convolution: kernel_size is {}, but needs a positive size for each of 1 to 3 axes",
                            to_string(kernel_size)));
  }
  if (std::min({first, last, groups}) < 1 || first % groups != 0 || last % groups != 0) {
    throw Error(
        fmt::format("a convolution: the channel counts {} and {} must be positive multiples of groups, which is {}",
                    first, last, groups));
  }
  Shape shape{first};
  for (const std::int64_t size : kernel_size) shape.push_back(size);
  shape.push_back(last / groups);
  return shape;
}

/// In PyTorch a bias has the bound of its weight.
Tensor initial_conv_bias(Initializer& init, const Parameter& weight, std::int64_t filters) {
  const std::int64_t fan_in = weight.value().size() / weight.shape()[0];
  return init.uniform({filters}, 1 / std::sqrt(static_cast<float>(fan_in)));
}

}  // namespace

Conv::Conv(Initializer& init, std::int64_t channels, std::int64_t filters, const Shape& kernel_size, Options options,
           bool bias)
    : weight_(add_parameter("weight",
                            init.fan_in_uniform(conv_weight_shape(filters, kernel_size, channels, options.groups)),
                            Layout::channels_last)),
      bias_(bias ? &add_parameter("bias", initial_conv_bias(init, weight_, filters)) : nullptr),
      options_(std::move(options)) {}

Conv::Conv(const Tensor& weight, const Tensor& bias, Options options)
    : weight_(add_parameter("weight", weight, Layout::channels_last)),
      bias_(&add_parameter("bias", bias)),
      options_(std::move(options)) {}

Variable Conv::forward(const Variable& input) const {
  return ops::conv(input, weight_.variable(), bias_ != nullptr ? bias_->variable() : Variable(), options_);
}

ConvTranspose::ConvTranspose(Initializer& init, std::int64_t channels, std::int64_t filters, const Shape& kernel_size,
                             Options options, bool bias)
    : weight_(add_parameter("weight",
                            init.fan_in_uniform(conv_weight_shape(channels, kernel_size, filters, options.groups)),
                            Layout::filters_last)),
      bias_(bias ? &add_parameter("bias", initial_conv_bias(init, weight_, filters)) : nullptr),
      options_(std::move(options)) {}

Variable ConvTranspose::forward(const Variable& input) const {
  return ops::conv_transpose(input, weight_.variable(), bias_ != nullptr ? bias_->variable() : Variable(), options_);
}

}  // namespace ringfuse::models
