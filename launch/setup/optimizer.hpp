#pragma once

#include <memory>
#include <string_view>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/optim/adam.hpp>
#include <ringfuse/optim/sgd.hpp>

namespace ringfuse::launch {

/// The optimizer's flags with every default filled in.
struct OptimizerChoice {
  explicit OptimizerChoice(const Options& options);

  bool is_adaptive() const { return name == "adamw" || name == "lamb"; }
  std::unique_ptr<optim::Optimizer> make() const;

  /// Those that this optimizer uses, but for its name and its rate.
  comm::Settings settings() const;

  std::string_view name;
  double learning_rate = 0;  ///< Before any scaling.
  optim::Sgd::Options sgd;
  optim::Adam::Options adam;
};

}  // namespace ringfuse::launch
