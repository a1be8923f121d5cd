#pragma once

#include <cstdint>
#include <span>

#include <ringfuse/core/simd.hpp>

// Products of fp32 matrices that are in cache already. Attention and the LSTM make thousands of them in a step, and
// sgemm would repack the factors for each: on an LSTM's shapes it is half as fast.

namespace ringfuse::cpu {

/// Rows of `b` and `out` are padded to a multiple of this, or are one panel wide.
inline constexpr std::int64_t product_columns = 32;

/// The width of the strips of `b` that a product works through.
constexpr std::int64_t panel_width(Simd simd) { return simd == Simd::avx512 ? 64 : 16; }

/// out[rows, columns] = a[rows, depth] b[depth, columns], each sum in the order of `depth`.
struct SmallProduct {
  struct Left {
    const float* data;
    std::int64_t row_stride;
    std::int64_t depth_stride = 1;
  };

  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  Left a;
  const float* b = nullptr;  ///< Dense.
  float* out = nullptr;
  std::int64_t out_stride = 0;
  bool accumulates = false;
  const float* next_b = nullptr;  ///< Optional: a matrix of `b`'s size, to prefetch meanwhile.

  /// Optional: `a` is several matrices side by side, which start at these offsets, and `b` has `depth` rows for each.
  std::span<const std::int64_t> segments{};
};

void multiply(Simd simd, const SmallProduct& product);

/// to[column, row] = from[row, column] * factor. Strides count floats.
void transpose_floats(Simd simd, const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                      std::int64_t rows, std::int64_t columns, float factor = 1);

}  // namespace ringfuse::cpu
