#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/variable_reader.hpp>

namespace ringfuse::data {

/// Collective. Makes fields, images or features of the inputs; and fields, numbers or classes of the targets. Records
/// that in the context. Throws InputError.
Samples make_variable_samples(OpenContext& context, VariableFiles stored);

}  // namespace ringfuse::data
