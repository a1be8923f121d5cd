#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::data {

/// Samples of a fixed size, stored one after the other in a file.
struct FixedSizeRecords {
  io::FileRange values;
  io::ElementType type;
  Shape shape;                  ///< One sample's shape: flat, or with 2 or 3 axes.
  std::string axes{};           ///< As in "CHW"; empty to infer it from the shape.
  bool is_reversed = false;     ///< The first axis varies fastest, as in Fortran.
  bool has_fixed_axes = false;  ///< --axes does not apply.
  std::int64_t gap = 0;         ///< Bytes between samples.
};

/// Makes Samples that read the records. The caller sets the format and the labels. Throws InputError if the axes are
/// ambiguous or a sample is too large.
Samples samples_in(FixedSizeRecords records, OpenContext& context, const SampleLocator& location);

/// Returns --axes, or else the axes of the weights' run if they fit an array of this many dimensions.
std::string stated_axes(const OpenContext& context, std::size_t dimensions);

/// Locates samples by index, as in "x_train.npy: sample 12".
SampleLocator locate_by_index(const std::string& name);

void check_sample_size(const Shape& shape, const std::string& name);

}  // namespace ringfuse::data
