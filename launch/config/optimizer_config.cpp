#include <ringfuse/launch/config/optimizer_config.hpp>

namespace ringfuse::launch {
namespace {

struct Defaults {
  double learning_rate;
  double weight_decay;
};

/// A rate that suits one optimizer is a hundred times too large or too small for another.
Defaults defaults_of(std::string_view optimizer, const models::Recipe& recipe) {
  if (optimizer == recipe.optimizer) return {recipe.learning_rate, recipe.weight_decay};
  if (optimizer == "sgd") return {0.3, 1e-4};
  if (optimizer == "lars") return {1, 1e-4};
  return {optimizer == "lamb" ? 1e-2 : 1e-3, 1e-2};
}

}  // namespace

Hyperparameters::Hyperparameters(const OptimizerConfig& config, const models::Recipe& recipe)
    : optimizer(config.name.value_or(recipe.optimizer)),
      learning_rate(config.learning_rate.value_or(defaults_of(optimizer, recipe).learning_rate)),
      weight_decay(static_cast<float>(config.weight_decay.value_or(defaults_of(optimizer, recipe).weight_decay))),
      momentum(static_cast<float>(config.momentum.value_or(recipe.momentum))),
      nesterov(config.nesterov),
      trust_coefficient(static_cast<float>(optimizer == "lars" ? config.trust_coefficient.value_or(0.001) : 0)),
      beta1(config.beta1.value_or(0.9)),
      beta2(config.beta2.value_or(recipe.beta2)),
      epsilon(static_cast<float>(config.epsilon.value_or(optimizer == "lamb" ? 1e-6 : 1e-8))) {}

}  // namespace ringfuse::launch
