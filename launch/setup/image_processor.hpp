#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/models/config_file.hpp>

// The settings of transformers' image processors, to and from the input specification. `usual_class` is the processor
// that transformers takes for the model's type, such as "ViT".

namespace ringfuse::launch {

inline constexpr const char* image_processor_name = "preprocessor_config.json";

/// The settings of a model folder's image processor, if it has one. Throws InputError.
std::optional<models::ConfigFile> find_image_processor(const std::filesystem::path& folder);

/// Sets the size, resizing, transparency and normalisation of `spec`, whose channel count must be set. Throws
/// InputError for a processor or a setting that we do not implement.
void apply_image_processor(const models::ConfigFile& settings, std::string_view usual_class, data::InputSpec& spec);

/// The contents of a preprocessor_config.json that prepares images as evaluation does with this specification.
std::string image_processor_for(const data::InputSpec& spec, std::string_view usual_class);

}  // namespace ringfuse::launch
