#pragma once

#include <cstdint>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/cpu/small_product.hpp>
#include <ringfuse/core/cpu/team.hpp>

// Lays factors out as a SmallProduct reads them. 16-bit values are widened on the way, or paired.

namespace ringfuse::cpu {

/// Part of a stored factor: the terms of its sums run along `depth`, and its rows or columns along `width`.
struct FactorBlock {
  Operand first;
  std::int64_t stride = 0;  ///< Between stored rows.
  bool depth_is_contiguous = false;
  std::int64_t depth = 0;
  std::int64_t width = 0;

  FactorBlock part(Range in_depth, Range in_width) const {
    const std::int64_t offset =
        depth_is_contiguous ? in_width.begin * stride + in_depth.begin : in_depth.begin * stride + in_width.begin;
    return {first + offset, stride, depth_is_contiguous, in_depth.size, in_width.size};
  }
  std::int64_t stored_rows() const { return depth_is_contiguous ? width : depth; }
  std::int64_t stored_columns() const { return depth_is_contiguous ? depth : width; }
};

inline Words words_for(const Team& team, DType type) {
  return type == DType::bf16 && team.multiplies_bf16() ? Words::bf16_pairs : Words::floats;
}

constexpr std::int64_t depth_in(Words words, std::int64_t depth) {
  return words == Words::floats ? depth : divide_up(depth, 2);
}

/// Writes a packed `b`, with arbitrary values in the columns that fill its width up to a `column_multiple`.
void pack_panels(Simd simd, Words words, const FactorBlock& block, float* to);

/// In a packed strip of `a`, each term's `strip_rows` values start a vector of this size.
inline constexpr std::int64_t strip_stride = 8;

/// Writes `a` as [strips, depth, strip_stride].
void pack_strips(Simd simd, Words words, const FactorBlock& block, float* to);

/// to[column, row] = from[row, column]. Strides count floats.
void transpose_floats(Simd simd, const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                      std::int64_t rows, std::int64_t columns);

}  // namespace ringfuse::cpu
