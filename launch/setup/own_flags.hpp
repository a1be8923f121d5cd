#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/launch/config/registry.hpp>

// Only a program knows which of its flags change the model, so weights record them all, and a difference gets a
// warning.

namespace ringfuse::launch {

/// It holds fingerprints, since a value may be a private path.
io::Metadata own_flags_metadata(const Registry& registry);

void warn_of_other_own_flags(const Registry& registry, const io::Metadata& trained, const std::string& origin,
                             std::vector<std::string>& warnings);

}  // namespace ringfuse::launch
