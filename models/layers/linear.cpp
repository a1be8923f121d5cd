#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace ringfuse::models {

Linear::Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, ops::Activation activation)
    // Without ReLU the weights start smaller, as PyTorch's do, so that a classifier's first predictions are near
    // uniform.
    : weight_(add_parameter("weight", activation == ops::Activation::relu ? init.he_uniform({outputs, inputs})
                                                                          : init.fan_in_uniform({outputs, inputs}))),
      bias_(add_parameter("bias", init.zeros({outputs}))),
      activation_(activation) {}

Variable Linear::forward(const Variable& input) const {
  return ops::linear(input, weight_.variable(), bias_.variable(), activation_);
}

}  // namespace ringfuse::models
