#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/variable_reader.hpp>

namespace ringfuse::data {

/// What the variables of a split must match: those of the split before it, or else the weights'.
const FieldSpec& known_variables(const OpenContext& context);

/// Decides how the model gets the files' variables, all but `has_field_inputs`. For prediction, the targets are those
/// of the weights. Throws InputError if the files differ from each other or from `known_variables`.
FieldSpec fit_variables(OpenContext& context, const VariableFiles& stored);

}  // namespace ringfuse::data
