#pragma once

#include <filesystem>
#include <string>

namespace ringfuse::models {

/// The name of the model whose weights are at this path, from ringfuse's metadata or else from transformers'
/// config.json; empty if neither says. Throws InputError if there are no weights, or their model is not supported.
std::string name_of_saved_model(const std::filesystem::path& path);

/// The same from ringfuse's metadata alone.
std::string name_in_metadata(const std::filesystem::path& path);

}  // namespace ringfuse::models
