#pragma once

#include <memory>

#include <ringfuse/core/data/datasets/field_statistics.hpp>
#include <ringfuse/core/data/input_spec.hpp>

namespace ringfuse::data {

/// Normalises the input fields as `spec` says, with 0 for a missing value. The labels are the standardised target
/// fields, with NaN for a missing value; or else the classes. `summary` is that of these samples. The normalised values
/// must fit into `type`. A value far from those of `usual` is refused as an undeclared fill value, unless `usual` is
/// empty.
std::unique_ptr<Dataset> make_field_dataset(Samples samples, const InputSpec& spec, const FieldSummary& summary,
                                            const FieldSummary& usual, DType type);

}  // namespace ringfuse::data
