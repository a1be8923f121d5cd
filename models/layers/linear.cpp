#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace ringfuse::models {
namespace {

Tensor initial_linear_weight(Initializer& init, const Shape& shape, const LinearOptions& options) {
  if (options.deviation) return init.bell(shape, *options.deviation);
  // Without ReLU the weights start smaller, as PyTorch's do, so that a classifier's first predictions are near uniform.
  return options.activation == ops::Activation::relu ? init.he_uniform(shape) : init.fan_in_uniform(shape);
}

}  // namespace

Linear::Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, ops::Activation activation)
    : Linear(init, inputs, outputs, LinearOptions{.activation = activation}) {}

Linear::Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options)
    : weight_(add_parameter("weight", initial_linear_weight(init, {outputs, inputs}, options))),
      bias_(options.bias ? &add_parameter("bias", init.zeros({outputs})) : nullptr),
      activation_(options.activation) {}

Variable Linear::forward(const Variable& input) const { return ops::linear(input, weight(), bias(), activation_); }

Variable Linear::forward_merged(const Variable& input, std::initializer_list<const Linear*> layers) {
  std::vector<Variable> weights;
  std::vector<Variable> biases;
  for (const Linear* layer : layers) {
    if (layer->activation_ != ops::Activation::none)
      throw Error("forward_merged: a layer has an activation. Apply it to the merged result instead");
    weights.push_back(layer->weight());
    biases.push_back(layer->bias());
  }
  return ops::merged_linear(input, weights, biases);
}

}  // namespace ringfuse::models
