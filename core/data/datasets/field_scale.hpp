#pragma once

#include <ringfuse/core/data/datasets/field_statistics.hpp>
#include <ringfuse/core/data/discovery/open_context.hpp>

// How fields are normalised. `first` is the training split, or else the one that is evaluated. All here throws
// InputError.

namespace ringfuse::data {

/// Sets `resolved_spec.normalization`, and `resolved_spec.targets` if those are fields: from the flags, else from the
/// weights, else from the training split.
void choose_field_scale(OpenContext& context, const FieldSummary& first, const ImageOptions& requested);

/// Refuses a variable without values, a value that seems to stand for a missing one, and values in other units.
void check_fields(OpenContext& context, const Samples& samples, const FieldSummary& summary,
                  const ImageOptions& requested, bool is_trained_on, DType type);

}  // namespace ringfuse::data
