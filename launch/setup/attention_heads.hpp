#pragma once

#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/launch/config/model_config.hpp>
#include <ringfuse/models/weights.hpp>

// No tensor's shape shows how many attention heads a model has, and other programs' weight files do not record it.

namespace ringfuse::launch {

/// As many heads as keep the model's default head size, or GPT-2's for weights of one of its published sizes.
std::int64_t default_heads(const models::ModelKind& kind, const models::ModelSize& size,
                           const models::WeightFile* weights);

/// For weights that do not say their head count. Throws InputError unless `plan`'s count is the model's default or
/// makes no difference to the loss on `samples`.
void check_heads(Device& device, const ModelConfig& config, const models::Blueprint& plan,
                 const models::WeightFile& weights, const data::Dataset& samples, bool is_synthetic);

}  // namespace ringfuse::launch
