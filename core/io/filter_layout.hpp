#pragma once

#include <span>

#include <ringfuse/core/shape.hpp>

namespace ringfuse::io {

/// Converts whole filters in place, between channels-last and the layout of PyTorch and of files. `in_files` is their
/// tensor's shape there: [filters, channels, kernel...].
void transpose_filters(std::span<float> filters, const Shape& in_files, bool to_files);

/// The smallest range of whole filters that has these elements.
Range whole_filters(Range elements, const Shape& in_files);

}  // namespace ringfuse::io
