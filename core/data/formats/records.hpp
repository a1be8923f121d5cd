#pragma once

#include <ringfuse/core/data/discovery/open_context.hpp>
#include <ringfuse/core/data/formats/samples.hpp>
#include <ringfuse/core/io/array_header.hpp>

namespace ringfuse::data {

/// Samples of one size that follow each other in a file.
struct Records {
  io::Extent values;
  io::ElementType type;
  Shape shape;                  ///< Of a sample: flat, or with 2 or 3 axes.
  std::string axes{};           ///< As in "CHW"; empty if the shape is to tell.
  bool is_reversed = false;     ///< The first axis varies fastest, as in Fortran.
  bool has_fixed_axes = false;  ///< Whatever the flags say.
  std::int64_t gap = 0;         ///< Bytes between samples.
};

/// Leaves the format and the labels to the caller. Throws InputError if the axes are unclear, or a sample too large.
Samples samples_in(Records records, OpenContext& context, const Place& place);

/// Of an array with so many dimensions: the flag, or else that of the weights' run if it fits.
std::string stated_axes(const OpenContext& context, std::size_t dimensions);

/// As in "x_train.npy, sample 12".
Place numbered_place(const std::string& name);

void check_sample_size(const Shape& shape, const std::string& name);

}  // namespace ringfuse::data
