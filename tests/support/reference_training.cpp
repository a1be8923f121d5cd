#include <algorithm>
#include <cmath>

#include "support/reference.hpp"
#include "support/reference_training.hpp"

namespace ringfuse::testing::reference {
namespace {

Result apply_layer(const Weights& weights, const std::string& name, const Array& x, bool is_last) {
  const Array& weight = weights.at(name + ".weight");
  const Array& bias = weights.at(name + ".bias");
  if (name.starts_with("conv")) {
    return then(then(conv2d(x, weight, bias, 1, 1), relu), [](const Array& y) { return max_pool2d(y, 2, 2, 0); });
  }
  // The gradient of the flattened input has the same values in the same order.
  const Result product = linear(x.shape.size() == 4 ? flatten(x).value : x, weight, bias);
  return is_last ? product : then(product, relu);
}

}  // namespace

Samples Samples::part(Range range) const {
  Shape shape = inputs.shape;
  const std::int64_t sample_size = inputs.size() / shape[0];
  shape[0] = range.size;
  return {
      {shape, {inputs.values.begin() + range.begin * sample_size, inputs.values.begin() + range.end() * sample_size}},
      {labels.begin() + range.begin, labels.begin() + range.end()}};
}

Evaluation evaluate(const Weights& weights, const Samples& samples) {
  std::vector<std::string> layers{"conv1", "conv2", "fc1", "fc2", "fc3"};
  std::erase_if(layers, [&](const std::string& name) { return !weights.contains(name + ".weight"); });
  std::vector<Result> results;
  results.reserve(layers.size());
  for (const std::string& name : layers) {
    results.push_back(
        apply_layer(weights, name, results.empty() ? samples.inputs : results.back().value, name == layers.back()));
  }

  const Array& logits = results.back().value;
  const Result loss = cross_entropy(logits, samples.labels);
  Evaluation evaluation{.loss = loss.value[0]};
  auto row = logits.values.begin();
  for (const std::int32_t label : samples.labels) {
    if (std::max_element(row, row + logits.shape[1]) - row == label) evaluation.accuracy += 1;
    row += logits.shape[1];
  }
  evaluation.accuracy /= static_cast<double>(samples.labels.size());

  Array upstream = loss.gradients(Array({}, {1}))[0];
  for (std::size_t layer = layers.size(); layer-- > 0;) {
    const std::vector<Array> gradients = results[layer].gradients(upstream);
    upstream = gradients[0];
    evaluation.gradients[layers[layer] + ".weight"] = gradients[1];
    evaluation.gradients[layers[layer] + ".bias"] = gradients[2];
  }
  return evaluation;
}

double Sgd::step(Weights& weights, const Weights& gradients) {
  double norm = 0;
  for (const auto& [name, gradient] : gradients) norm = std::hypot(norm, distance(gradient, Array(gradient.shape)));
  const double clip = clip_norm > 0 ? std::min(1.0, clip_norm / (norm + 1e-6)) : 1;
  for (auto& [name, weight] : weights) {
    Array& velocity = velocities.try_emplace(name, weight.shape).first->second;
    const Array& gradient = gradients.at(name);
    const double decay = weight.shape.size() >= 2 ? weight_decay : 0;
    for (std::int64_t i = 0; i < weight.size(); ++i) {
      velocity[i] = momentum * velocity[i] + clip * gradient[i] + decay * weight[i];
      weight[i] -= learning_rate * velocity[i];
    }
  }
  return norm;
}

double update_error(const Weights& start, const Weights& expected, const Weights& actual) {
  double worst = 0;
  for (const auto& [name, wanted] : expected) {
    const double error = distance(actual.at(name), wanted) / distance(start.at(name), wanted);
    if (std::isnan(error)) return INFINITY;
    worst = std::max(worst, error);
  }
  return worst;
}

}  // namespace ringfuse::testing::reference
