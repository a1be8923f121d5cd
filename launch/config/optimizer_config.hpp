#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

inline constexpr std::array<std::string_view, 4> optimizer_names{"sgd", "adamw", "lamb", "lars"};
inline constexpr std::array<std::string_view, 3> schedule_names{"constant", "linear", "cosine"};

/// The optimizer and its learning-rate schedule. What is unset comes from the model's recipe.
struct OptimizerConfig {
  std::optional<std::string_view> name;
  std::optional<double> learning_rate;
  std::optional<std::int64_t> learning_rate_base_batch;
  std::optional<double> momentum;
  bool nesterov = false;
  std::optional<double> trust_coefficient;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> epsilon;
  std::optional<double> weight_decay;
  std::optional<double> clip_norm;
  std::optional<std::string_view> schedule;
  std::optional<std::int64_t> warmup_steps;
  double min_learning_rate = 0;
};

/// The update rule's hyperparameters, with their defaults filled in. Clipping and the schedule get theirs in
/// setup/training_plan.cpp.
struct Hyperparameters {
  Hyperparameters(const OptimizerConfig& config, const models::Recipe& recipe);

  /// AdamW or LAMB, which use the betas and epsilon. SGD and LARS use the momentum.
  bool is_adaptive() const { return optimizer == "adamw" || optimizer == "lamb"; }

  std::string_view optimizer;
  double learning_rate = 0;  ///< Before --lr-base-batch scales it.
  float weight_decay = 0;
  float momentum = 0;
  bool nesterov = false;
  float trust_coefficient = 0;  ///< Above 0 for LARS alone.
  double beta1 = 0;
  double beta2 = 0;
  float epsilon = 0;
};

/// Throws InputError for a flag that the chosen optimizer has no use for.
void check_optimizer_flags(const OptimizerConfig& config, const models::Recipe& recipe);

/// The model's defaults for a regression. A built-in model's own recipe is for classification.
models::Recipe regression_recipe(const models::ModelKind& kind, const OptimizerConfig& config);

}  // namespace ringfuse::launch
