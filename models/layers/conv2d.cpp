#include <ringfuse/models/layers/conv2d.hpp>

namespace ringfuse::models {

Conv2d::Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size,
               ops::Conv2dOptions options)
    : weight_(add_parameter("weight", init.he_uniform({filters, size, size, channels}), Layout::channels_last)),
      bias_(&add_parameter("bias", init.zeros({filters}))),
      options_(options) {}

Conv2d::Conv2d(Initializer& init, std::int64_t channels, std::int64_t filters, std::int64_t size, BeforeBatchNorm how)
    : weight_(add_parameter("weight", init.fan_in_uniform({filters, size, size, channels}), Layout::channels_last)),
      options_{how.stride, size / 2} {}

Variable Conv2d::forward(const Variable& input) const {
  return ops::conv2d(input, weight_.variable(), bias_ != nullptr ? bias_->variable() : Variable(), options_);
}

}  // namespace ringfuse::models
