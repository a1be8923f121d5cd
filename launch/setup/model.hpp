#pragma once

#include <memory>
#include <optional>

#include <ringfuse/launch/config/model_config.hpp>
#include <ringfuse/launch/config/precision_config.hpp>
#include <ringfuse/launch/config/seed.hpp>
#include <ringfuse/models/weights.hpp>

// From the flags to a model. Each of these throws InputError.

namespace ringfuse::launch {

/// Takes each size from its flag, else from the weights, which may be null, else from the model's defaults.
models::ModelSize choose_model_size(const ModelConfig& config, std::optional<std::int64_t> sequence_length,
                                    const models::WeightFile* weights);

/// The tokens in a sample; 0 for images. `trained` is the length that the weights were trained with, if known.
std::int64_t choose_sequence_length(const ModelConfig& config, std::optional<std::int64_t> sequence_length,
                                    std::int64_t context, std::int64_t trained);

/// Builds the model with freshly initialised weights.
std::unique_ptr<models::Model> build_model(Device& device, const models::ModelKind& kind, const models::Blueprint& plan,
                                           const PrecisionConfig& precision, Seed seed);

/// Applies --freeze or --train-only.
void freeze_layers(const models::Module& model, const ModelConfig& config, DType compute_type);

}  // namespace ringfuse::launch
