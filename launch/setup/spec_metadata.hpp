#pragma once

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/core/io/safetensors.hpp>

// The input specification as the metadata of a weight file. docs/models.md lists the keys.

namespace ringfuse::launch {

/// Throws InputError if it would not fit into a file's header.
io::Metadata to_metadata(const data::InputSpec& spec);

/// Reads metadata of any format version. `origin` names the file. Throws InputError if a value makes no sense.
data::InputSpec spec_in(const io::Metadata& metadata, const std::string& origin);

}  // namespace ringfuse::launch
