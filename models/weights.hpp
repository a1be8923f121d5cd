#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/models/catalog.hpp>

// Weight files are safetensors with PyTorch's names and layouts, so they pass to and from `load_state_dict`.

namespace ringfuse::models {

/// Kept in the metadata as "ringfuse_format". A file without it is read as version 1.
inline constexpr std::string_view weights_format_version = "1";

void save_weights(const Module& model, const ModelKind& kind, const std::filesystem::path& path);

/// Throws InputError unless the file has exactly the model's tensors, in their shapes and with finite values.
void load_weights(const Module& model, const ModelKind& kind, const io::SafetensorsFile& file);

/// The class count of the model that the file was saved from.
std::int64_t classes_in(const io::SafetensorsFile& file, const ModelKind& kind);

}  // namespace ringfuse::models
