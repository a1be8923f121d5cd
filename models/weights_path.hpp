#pragma once

#include <filesystem>

namespace ringfuse::models {

/// Returns `path`. Throws InputError, with the remedy for each usual mistake, if there are no safetensors weights
/// there: a name on Hugging Face's hub, weights in another format, or a run that has not finished.
std::filesystem::path checked_weights_path(const std::filesystem::path& path);

}  // namespace ringfuse::models
