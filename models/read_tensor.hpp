#pragma once

#include <ringfuse/core/io/safetensors_set.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse::models {

/// Reads a stored tensor into one of its size and of any floating type, in pieces that stay in cache. Returns false,
/// and leaves `to` partly written, unless the stored type is F32, F16 or BF16 and all values are finite.
bool read_if_finite(const io::SafetensorsSet::Tensor& stored, const Tensor& to);

}  // namespace ringfuse::models
