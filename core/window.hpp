#pragma once

#include <cstdint>

#include <ringfuse/core/formula.hpp>

namespace ringfuse {

/// The square window of a convolution or a pooling.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;

  /// The output's length for an input side of this length.
  RINGFUSE_FORMULA std::int64_t places(std::int64_t side) const {
    return side + 2 * padding < size ? 0 : (side + 2 * padding - size) / stride + 1;
  }

  /// The first output index whose window covers this position of the padded input.
  RINGFUSE_FORMULA std::int64_t first_place_over(std::int64_t padded) const {
    return padded < size ? 0 : (padded - size) / stride + 1;
  }
};

}  // namespace ringfuse
