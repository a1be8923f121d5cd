#pragma once

#include <cstdint>
#include <vector>

#include <ringfuse/core/image/picture.hpp>

// Resampling that averages when it shrinks, as Pillow's and torchvision's does.

namespace ringfuse::image {

/// Maps one axis of the output onto the source.
struct AxisMapping {
  std::int64_t count = 0;  ///< Pixels of the result.
  double begin = 0;        ///< Where the first one starts, in pixels of the source.
  double step = 1;         ///< How many of those each covers.
  Range bounds;            ///< The source's pixels that may be used.
  Filter filter = Filter::bilinear;

  /// The same mapping for a source that is smaller by this factor.
  AxisMapping on_shrunk(int factor) const;

  /// Where a pixel of the result lies in the source, and the source's pixels that make it.
  double centre_of(std::int64_t pixel) const;
  Range support_of(std::int64_t pixel) const;

  /// The source's pixels that are used.
  Range reach() const;
};

/// The weight, before the weights are normalised, at this distance in units of the filter's step.
double filter_weight(Filter filter, double distance);

/// Writes `rows.count` by `columns.count` pixels. `source` must hold their reach. For bytes and floats.
template <class Value>
void resample(const Picture<Value>& source, const AxisMapping& rows, const AxisMapping& columns, Value* out);

}  // namespace ringfuse::image
