#pragma once

#include <cstdint>

#include <ringfuse/core/formula.hpp>

namespace ringfuse {

/// A square that slides over an image.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;

  /// How many places the window takes along a side of this length.
  RINGFUSE_FORMULA std::int64_t places(std::int64_t side) const {
    return side + 2 * padding < size ? 0 : (side + 2 * padding - size) / stride + 1;
  }

  /// The first place at which the window reaches a position of the padded side.
  RINGFUSE_FORMULA std::int64_t first_place_over(std::int64_t padded) const {
    return padded < size ? 0 : (padded - size) / stride + 1;
  }
};

}  // namespace ringfuse
