#pragma once

#include <memory>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/optimizer_config.hpp>
#include <ringfuse/optim/optimizer.hpp>

namespace ringfuse::launch {

std::unique_ptr<optim::Optimizer> make_optimizer(const Hyperparameters& chosen);

/// The hyperparameters that this optimizer uses, apart from the learning rate, as entries of a run's settings.
comm::Settings optimizer_settings(const Hyperparameters& chosen);

}  // namespace ringfuse::launch
