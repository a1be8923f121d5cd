#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include <ringfuse/core/data/dataset.hpp>

namespace ringfuse::data {

inline constexpr std::int64_t max_image_values = 1 << 20;

enum class Part : std::uint8_t { training, held_out };

/// Opens one part of a folder laid out as MNIST is: train-images-idx3-ubyte and train-labels-idx1-ubyte, and the same
/// with t10k for the held-out part, each with or without .gz. Returns null if the folder has neither file of the part.
/// Throws InputError.
std::unique_ptr<ImageDataset> open_idx(const std::filesystem::path& folder, Part part);

}  // namespace ringfuse::data
