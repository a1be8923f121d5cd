#pragma once

#include <cstdint>
#include <span>

#include <ringfuse/core/cpu/lookahead.hpp>
#include <ringfuse/core/simd.hpp>

// Products of matrices that are in cache already. GEMM, convolution, attention and the LSTM are all made of them.

namespace ringfuse::cpu {

/// Rows of `b` and `out` are padded to a multiple of this.
inline constexpr std::int64_t column_multiple = 16;

/// The rows that a product takes at a time.
inline constexpr std::int64_t strip_rows = 6;

/// A product works through `b` in panels of columns. This is the width of the next, if so many columns are left.
constexpr std::int64_t panel_width(Simd simd, std::int64_t columns_left = 64) {
  if (simd != Simd::avx512 || columns_left < 32) return 16;
  return columns_left < 64 ? 32 : 64;
}

/// A product calls its Lookahead once in so many terms of a patch.
inline constexpr std::int64_t terms_in_turn = 32;

/// What the 32 bits of an element of `a` or `b` hold.
enum class Words : std::uint8_t {
  floats,
  bf16_pairs,  ///< Two neighbours along the depth. It needs AVX512-BF16.
};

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
  const float* b = nullptr;  ///< Dense, unless it is packed.
  float* out = nullptr;
  std::int64_t out_stride = 0;
  bool accumulates = false;
  bool is_packed = false;  ///< `b` is one dense panel after the other.
  Words words = Words::floats;
  Lookahead* lookahead = nullptr;  ///< Optional: memory to prefetch meanwhile.

  /// Optional: `a` is several matrices side by side, which start at these offsets, and `b` has `depth` rows for each.
  std::span<const std::int64_t> segments{};
};

void multiply(Simd simd, const SmallProduct& product);

/// About how often a product of this size calls its Lookahead.
constexpr std::int64_t turns_in_product(Simd simd, std::int64_t rows, std::int64_t columns, std::int64_t depth) {
  return divide_up(rows, strip_rows) * divide_up(columns, panel_width(simd)) * divide_up(depth, terms_in_turn);
}

}  // namespace ringfuse::cpu
