#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>

// Which axes of a variable are its grid, and which hold its channels.

namespace ringfuse::data {

/// Sets `has_field_targets` and the axes of all variables: by --axes, else as `known` has them, else by the dimensions'
/// names and the shapes. Throws an InputError that starts with `file` if no reading fits, or several do.
void choose_variable_axes(FieldSpec& spec, const FieldSpec& known, const OpenContext& context, const std::string& file);

/// Whether the two have the same named dimensions in different orders, as (lat, lon) and (lon, lat).
bool are_transposed(const std::vector<std::string>& some, const std::vector<std::string>& others);

/// As in `"u" of [N, 24, 40]`, or `"u" of [N, lat=24, lon=40]`.
std::string describe_variable(const VariableSpec& variable);

}  // namespace ringfuse::data
