#pragma once

#include <ringfuse/launch/config/model_config.hpp>
#include <ringfuse/launch/setup/datasets.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {

/// The settings that let transformers load a run's weights: config.json and, as they apply, generation_config.json and
/// preprocessor_config.json. Empty unless the run starts from a Hugging Face folder, trains a GPT with a tokenizer, or
/// trains a model whose weights need a config. `weights` are those of --init, or null.
ModelFiles transformers_files(const ModelConfig& model, const models::WeightFile* weights,
                              const models::Blueprint& plan, const Datasets& data);

}  // namespace ringfuse::launch
