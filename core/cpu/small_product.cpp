#include <cstring>

#include <ringfuse/core/cpu/small_product.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// The one file whose multiply-adds are fused. The sums of a patch of the output stay in registers.

namespace ringfuse::cpu {
namespace {

using Vector4 = float __attribute__((vector_size(16)));
using Vector8 = float __attribute__((vector_size(32)));
using Vector16 = float __attribute__((vector_size(64)));

constexpr std::int64_t cache_line = 16;

template <class Vector>
constexpr std::int64_t lanes = sizeof(Vector) / sizeof(float);

/// It prefetches `depth` cache lines from `ahead` as it goes.
template <class Vector, int Rows, int Vectors>
void multiply_patch(const SmallProduct& product, std::int64_t top, std::int64_t left, const float* ahead) {
  const auto [start, row_stride, depth_stride] = product.a;
  const float* b = product.b + left;
  const std::int64_t b_stride = product.columns;
  Vector sums[Rows][Vectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute.
  std::size_t segment = 0;
  do {
    const float* a = start + top * row_stride + (product.segments.empty() ? 0 : product.segments[segment]);
    for (std::int64_t left_over = product.depth; left_over > 0; --left_over) {
      Vector factors[Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) std::memcpy(&factors[v], b + v * lanes<Vector>, sizeof(Vector));
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[r][v] += a[r * row_stride] * factors[v];
      }
      __builtin_prefetch(ahead, 0, 2);
      ahead += cache_line;
      a += depth_stride;
      b += b_stride;
    }
  } while (++segment < product.segments.size());
  const std::int64_t out_stride = product.out_stride;
  const bool accumulates = product.accumulates;
  float* out = product.out + top * out_stride + left;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      float* place = out + r * out_stride + v * lanes<Vector>;
      Vector total{};
      if (accumulates) std::memcpy(&total, place, sizeof total);
      total += sums[r][v];
      std::memcpy(place, &total, sizeof total);
    }
  }
}

template <class Vector, int Rows, int Vectors>
void multiply_strip(const SmallProduct& product, std::int64_t left) {
  std::int64_t fetched = product.next_b != nullptr && left == 0 ? 0 : product.columns;
  for (std::int64_t top = 0; top < product.rows; fetched += cache_line) {
    const float* ahead = fetched < product.columns ? product.next_b + fetched * product.depth : product.b;
    const std::int64_t rows = product.rows - top;
    if (rows >= Rows && (rows != Rows + 2 || Rows == 8)) {  // Two patches of four beat one of six and one of two.
      multiply_patch<Vector, Rows, Vectors>(product, top, left, ahead);
      top += Rows;
    } else if (rows >= 4) {
      multiply_patch<Vector, 4, Vectors>(product, top, left, ahead);
      top += 4;
    } else {
      multiply_patch<Vector, 1, Vectors>(product, top, left, ahead);
      top += 1;
    }
  }
}

[[RINGFUSE_AVX512, gnu::flatten]] void multiply_avx512(const SmallProduct& product) {
  std::int64_t left = 0;
  for (; left + 64 <= product.columns; left += 64) multiply_strip<Vector16, 6, 4>(product, left);
  if (left < product.columns) multiply_strip<Vector16, 8, 2>(product, left);
}

[[RINGFUSE_AVX2, gnu::flatten]] void multiply_avx2(const SmallProduct& product) {
  for (std::int64_t left = 0; left < product.columns; left += 16) multiply_strip<Vector8, 6, 2>(product, left);
}

#if defined(__x86_64__)

/// Transposes 8 rows of 4 columns. Each half of a vector takes 4 of the rows.
[[RINGFUSE_AVX2]] inline void transpose_8x4(const float* from, std::int64_t from_stride, float* to,
                                            std::int64_t to_stride, float factor) {
  Vector8 rows[4];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
  for (int r = 0; r < 4; ++r)
    rows[r] = _mm256_loadu2_m128(from + (r + 4) * from_stride, from + r * from_stride) * factor;
  const Vector8 top_left = _mm256_unpacklo_ps(rows[0], rows[1]);
  const Vector8 top_right = _mm256_unpackhi_ps(rows[0], rows[1]);
  const Vector8 bottom_left = _mm256_unpacklo_ps(rows[2], rows[3]);
  const Vector8 bottom_right = _mm256_unpackhi_ps(rows[2], rows[3]);
  _mm256_storeu_ps(to, _mm256_shuffle_ps(top_left, bottom_left, 0x44));
  _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(top_left, bottom_left, 0xEE));
  _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(top_right, bottom_right, 0x44));
  _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(top_right, bottom_right, 0xEE));
}

/// The rows must be a multiple of 8, and the columns of 4.
[[RINGFUSE_AVX2]] void transpose_avx2(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                                      std::int64_t rows, std::int64_t columns, float factor) {
  for (std::int64_t left = 0; left < columns; left += 4) {
    for (std::int64_t top = 0; top < rows; top += 8)
      transpose_8x4(from + top * from_stride + left, from_stride, to + left * to_stride + top, to_stride, factor);
  }
}

#endif

}  // namespace

void transpose_floats([[maybe_unused]] Simd simd, const float* from, std::int64_t from_stride, float* to,
                      std::int64_t to_stride, std::int64_t rows, std::int64_t columns, float factor) {
  std::int64_t done_rows = 0;
  std::int64_t done_columns = 0;
#if defined(__x86_64__)
  if (simd != Simd::portable) {
    done_rows = rows - rows % 8;
    done_columns = columns - columns % 4;
    transpose_avx2(from, from_stride, to, to_stride, done_rows, done_columns, factor);
  }
#endif
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = r < done_rows ? done_columns : 0; c < columns; ++c)
      to[c * to_stride + r] = from[r * from_stride + c] * factor;
  }
}

void multiply(Simd simd, const SmallProduct& product) {
  if (simd == Simd::avx512) return multiply_avx512(product);
  if (simd == Simd::avx2) return multiply_avx2(product);
  for (std::int64_t left = 0; left < product.columns; left += 8) multiply_strip<Vector4, 6, 2>(product, left);
}

}  // namespace ringfuse::cpu
