#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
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

void check_optimizer_flags(const OptimizerConfig& config, const models::Recipe& recipe) {
  const Hyperparameters chosen(config, recipe);
  if (config.nesterov && chosen.is_adaptive()) {
    throw InputError(
        fmt::format("--nesterov is for sgd and lars, not {}. Leave it out, or pass --optimizer sgd", chosen.optimizer));
  }
  const auto reject_if = [&](bool is_unused, std::string_view flag) {
    if (is_unused) throw InputError(fmt::format("--{} has no effect with {}. Leave it out", flag, chosen.optimizer));
  };
  reject_if(config.beta1 && !chosen.is_adaptive(), "beta1");
  reject_if(config.beta2 && !chosen.is_adaptive(), "beta2");
  reject_if(config.epsilon && !chosen.is_adaptive(), "epsilon");
  reject_if(config.trust_coefficient && chosen.optimizer != "lars", "trust-coefficient");
  if (config.min_learning_rate > chosen.learning_rate) {
    throw InputError(fmt::format("--min-lr {} is above --lr {}. Lower --min-lr, or raise --lr",
                                 config.min_learning_rate, chosen.learning_rate));
  }
}

models::Recipe regression_recipe(const models::ModelKind& kind, const OptimizerConfig& config) {
  models::Recipe recipe = kind.recipe;
  if (kind.is_own || kind.maps_fields) return recipe;
  // A squared error has no bound on its gradient, so SGD diverges at the rates that suit cross-entropy.
  const bool is_sgd = config.name == "sgd";
  recipe.optimizer = is_sgd ? "sgd" : "adamw";
  recipe.learning_rate = 1e-3;
  recipe.weight_decay = is_sgd ? 1e-4 : 1e-2;
  return recipe;
}

}  // namespace ringfuse::launch
