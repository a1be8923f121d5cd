#pragma once

#include <memory>

#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/launch/setup/loss_plan.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// Builds a model of a user's program, and passes two samples through it and its loss. Throws InputError for a mistake
/// that would otherwise show later and less clearly, or never.
std::unique_ptr<models::Model> build_own_model(const models::ModelKind& kind, const PrecisionConfig& precision,
                                               models::Initializer& init, const models::Blueprint& plan);

/// How ranks get the whole batch's answer from the model's own loss.
LossPlan plan_own_loss(const models::ModelKind& kind, const PrecisionConfig& precision, models::Model& model,
                       const models::Blueprint& plan);

}  // namespace ringfuse::launch
