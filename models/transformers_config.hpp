#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors_set.hpp>
#include <ringfuse/models/config_file.hpp>
#include <ringfuse/models/resnet.hpp>

// transformers' config.json for GPT-2 and ResNet. Each function throws InputError.

namespace ringfuse::models {

/// The config.json beside the weights, if it has a model_type, as all of transformers' do.
std::optional<ConfigFile> transformers_config_beside(const io::SafetensorsSet& files);

/// Refuses, by its name, any architecture or setting that changes the result and that our models do not implement.
void check_supported(const ConfigFile& config);

/// Refuses the settings in which a GPT-2 may differ from ours although its tensors fit.
void check_gpt2_arithmetic(const ConfigFile& config);

ModelSize gpt2_size_in(const ConfigFile& config);
ResNetLayout resnet_layout_in(const ConfigFile& config);

/// Throws unless the sizes in the config are those of the tensors, which have our names.
void check_config_fits(const ConfigFile& config, const ShapeInFile& shape_of, const ModelKind& kind);

/// The names in id2label; none if they are transformers' placeholders, LABEL_0 and so on.
std::vector<std::string> class_names_in(const ConfigFile& config);

}  // namespace ringfuse::models
