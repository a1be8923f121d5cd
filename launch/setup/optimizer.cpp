#include <fmt/format.h>

#include <ringfuse/launch/setup/optimizer.hpp>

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

OptimizerChoice::OptimizerChoice(const Options& options)
    : name(options.optimizer.value_or(options.model->recipe.optimizer)) {
  const models::Recipe& recipe = options.model->recipe;
  const Defaults defaults = defaults_of(name, recipe);
  const auto weight_decay = static_cast<float>(options.weight_decay.value_or(defaults.weight_decay));
  learning_rate = options.learning_rate.value_or(defaults.learning_rate);
  sgd = {static_cast<float>(options.momentum.value_or(recipe.momentum)), weight_decay, options.nesterov,
         static_cast<float>(name == "lars" ? options.trust_coefficient.value_or(0.001) : 0)};
  adam = {options.beta1.value_or(0.9), options.beta2.value_or(recipe.beta2),
          static_cast<float>(options.epsilon.value_or(name == "lamb" ? 1e-6 : 1e-8)), weight_decay, name == "lamb"};
}

std::unique_ptr<optim::Optimizer> OptimizerChoice::make() const {
  if (is_adaptive()) return std::make_unique<optim::Adam>(adam);
  return std::make_unique<optim::Sgd>(sgd);
}

comm::Settings OptimizerChoice::settings() const {
  comm::Settings settings;
  const auto note = [&](const char* flag, const auto& value) { settings.emplace_back(flag, fmt::to_string(value)); };
  if (is_adaptive()) {
    note("--beta1", adam.beta1);
    note("--beta2", adam.beta2);
    note("--epsilon", adam.epsilon);
  } else {
    note("--momentum", sgd.momentum);
    if (sgd.nesterov) note("--nesterov", true);
    if (sgd.trust_coefficient > 0) note("--trust-coefficient", sgd.trust_coefficient);
  }
  note("--weight-decay", sgd.weight_decay);
  return settings;
}

}  // namespace ringfuse::launch
