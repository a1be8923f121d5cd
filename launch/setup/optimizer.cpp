#include <fmt/format.h>

#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/optim/adam.hpp>
#include <ringfuse/optim/sgd.hpp>

namespace ringfuse::launch {

std::unique_ptr<optim::Optimizer> make_optimizer(const Hyperparameters& chosen) {
  if (chosen.is_adaptive()) {
    return std::make_unique<optim::Adam>(optim::Adam::Options{chosen.beta1, chosen.beta2, chosen.epsilon,
                                                              chosen.weight_decay, chosen.optimizer == "lamb"});
  }
  return std::make_unique<optim::Sgd>(
      optim::Sgd::Options{chosen.momentum, chosen.weight_decay, chosen.nesterov, chosen.trust_coefficient});
}

comm::Settings optimizer_settings(const Hyperparameters& chosen) {
  comm::Settings settings;
  const auto note = [&](const char* flag, const auto& value) { settings.emplace_back(flag, fmt::to_string(value)); };
  if (chosen.is_adaptive()) {
    note("--beta1", chosen.beta1);
    note("--beta2", chosen.beta2);
    note("--epsilon", chosen.epsilon);
  } else {
    note("--momentum", chosen.momentum);
    if (chosen.nesterov) note("--nesterov", true);
    if (chosen.trust_coefficient > 0) note("--trust-coefficient", chosen.trust_coefficient);
  }
  note("--weight-decay", chosen.weight_decay);
  return settings;
}

}  // namespace ringfuse::launch
