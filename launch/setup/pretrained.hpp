#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/launch/config/data_config.hpp>
#include <ringfuse/launch/config/model_config.hpp>
#include <ringfuse/models/weights.hpp>

// What a run takes from a Hugging Face folder besides the weights.

namespace ringfuse::launch {

/// For an image model that transformers has saved, adds the channels, the class names and the image processor's
/// settings to `spec`, except where a flag replaces them. Throws InputError.
void add_pretrained_spec(const models::WeightFile& weights, const ModelConfig& model, const DataConfig& data,
                         data::InputSpec& spec);

/// Lines for the log: what the folder's settings make the run do, and which of them it leaves out. `trained` is the
/// specification of the weights, and `used` that of the run.
std::vector<std::string> pretrained_notes(const models::WeightFile& weights, const ModelConfig& model, bool trains,
                                          const data::InputSpec& trained, const data::InputSpec& used);

}  // namespace ringfuse::launch
