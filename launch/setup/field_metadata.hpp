#pragma once

#include <ringfuse/core/data/input_spec.hpp>
#include <ringfuse/launch/setup/metadata_text.hpp>

// The part of the input specification that names datasets, as a weight file's metadata. docs/fields.md lists the keys.

namespace ringfuse::launch {

/// Keys with an empty value need not be stored.
io::Metadata field_metadata(const data::FieldSpec& fields);

/// Sets `spec.fields`, and checks it against the normalisation and the targets that `spec` already has.
void read_field_spec(MetadataReader& in, data::InputSpec& spec);

}  // namespace ringfuse::launch
