#include <algorithm>
#include <cstring>

#include <ringfuse/core/cpu/small_product.hpp>
#include <ringfuse/core/cpu/vectors.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// Multiply-adds are fused in this file. The sums of a patch of the output stay in registers.

namespace ringfuse::cpu {
namespace {

template <class Floats>
struct FloatTerms {
  using Vector = Floats;
  static void add(Vector& sums, const float* a, const Vector& b) { sums += *a * b; }
};

#if defined(__x86_64__)
struct PairTerms {
  using Vector = Vector16;
  [[RINGFUSE_AVX512_BF16]] static void add(Vector& sums, const float* a, const Vector& b) {
    std::int32_t pair = 0;
    std::memcpy(&pair, a, sizeof pair);
    sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(b), reinterpret_cast<__m512bh>(_mm512_set1_epi32(pair)));
  }
};
#endif

/// Patches of `Vectors` vectors across.
template <class Terms, int Vectors>
struct Panel {
  using Vector = Terms::Vector;
  static constexpr std::int64_t lanes = lanes_of<Vector>;

  const SmallProduct& product;
  const float* first_b;
  std::int64_t b_stride;
  float* first_out;

  template <int Rows>
  void multiply_patch(std::int64_t top) const {
    const auto [start, row_stride, depth_stride] = product.a;
    const float* b = first_b;
    Vector sums[Rows][Vectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute.
    std::size_t segment = 0;
    do {
      const float* a = start + top * row_stride + (product.segments.empty() ? 0 : product.segments[segment]);
      for (std::int64_t left_over = product.depth; left_over > 0;) {
        std::int64_t terms = left_over;
        if (product.lookahead != nullptr) {
          product.lookahead->fetch();
          terms = std::min(terms, terms_in_turn);
        }
        for (left_over -= terms; terms > 0; --terms) {
          Vector factors[Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
          for (int v = 0; v < Vectors; ++v) std::memcpy(&factors[v], b + v * lanes, sizeof(Vector));
#pragma GCC unroll 12
          for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) Terms::add(sums[r][v], a + r * row_stride, factors[v]);
          }
          a += depth_stride;
          b += b_stride;
        }
      }
    } while (++segment < product.segments.size());
    const std::int64_t out_stride = product.out_stride;
    const bool accumulates = product.accumulates;
    float* out = first_out + top * out_stride;
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        float* place = out + r * out_stride + v * lanes;
        Vector total{};
        if (accumulates) std::memcpy(&total, place, sizeof total);
        total += sums[r][v];
        std::memcpy(place, &total, sizeof total);
      }
    }
  }

  /// A narrow panel takes `TallRows` at a time, to have enough sums in flight.
  template <int TallRows = strip_rows>
  void multiply_rows() const {
    for (std::int64_t top = 0; top < product.rows;) {
      const std::int64_t rows = product.rows - top;
      if (TallRows > strip_rows && rows >= TallRows) {
        multiply_patch<TallRows>(top);
        top += TallRows;
      } else if (rows >= strip_rows && rows != 8) {  // Two patches of four beat one of six and one of two.
        multiply_patch<strip_rows>(top);
        top += strip_rows;
      } else if (rows >= 4) {
        multiply_patch<4>(top);
        top += 4;
      } else if (rows >= 2) {
        multiply_patch<2>(top);
        top += 2;
      } else {
        multiply_patch<1>(top);
        top += 1;
      }
    }
  }
};

template <class Terms, int Vectors>
Panel<Terms, Vectors> panel_at(const SmallProduct& product, std::int64_t left, std::int64_t width) {
  if (product.is_packed) return {product, product.b + left * product.depth, width, product.out + left};
  return {product, product.b + left, product.columns, product.out + left};
}

template <class Terms>
void multiply_wide_panels(const SmallProduct& product) {
  for (std::int64_t left = 0; left < product.columns;) {
    const std::int64_t width = panel_width(Simd::avx512, product.columns - left);
    if (width == 64) panel_at<Terms, 4>(product, left, 64).multiply_rows();
    if (width == 32) panel_at<Terms, 2>(product, left, 32).template multiply_rows<8>();
    if (width == 16) panel_at<Terms, 1>(product, left, 16).template multiply_rows<8>();
    left += width;
  }
}

[[RINGFUSE_AVX512, gnu::flatten]] void multiply_avx512(const SmallProduct& product) {
  multiply_wide_panels<FloatTerms<Vector16>>(product);
}

#if defined(__x86_64__)
[[RINGFUSE_AVX512_BF16, gnu::flatten]] void multiply_pairs(const SmallProduct& product) {
  multiply_wide_panels<PairTerms>(product);
}
#endif

[[RINGFUSE_AVX2, gnu::flatten]] void multiply_avx2(const SmallProduct& product) {
  for (std::int64_t left = 0; left < product.columns; left += 16)
    panel_at<FloatTerms<Vector8>, 2>(product, left, 16).multiply_rows();
}

#ifdef RINGFUSE_CHECK_OPERANDS
/// AddressSanitizer does not watch this file, but it does watch memcpy.
void check_ends(const SmallProduct& product) {
  if (product.rows == 0 || product.columns == 0 || product.depth == 0) return;
  const std::int64_t last_row = product.rows - 1;
  const std::int64_t last_segment = product.segments.empty() ? 0 : product.segments.back();
  const std::int64_t terms = product.depth * std::max<std::int64_t>(std::ssize(product.segments), 1);
  const auto [a, row_stride, depth_stride] = product.a;
  const float* out = product.out;
  const volatile std::size_t bytes = sizeof(float);  // Or the compiler would leave the call out.
  for (const float* last :
       {a + last_segment + last_row * row_stride + (product.depth - 1) * depth_stride,
        product.b + terms * product.columns - 1, out + last_row * product.out_stride + product.columns - 1}) {
    volatile float value = 0;
    std::memcpy(const_cast<float*>(&value), last, bytes);
  }
}
#endif

}  // namespace

void multiply(Simd simd, const SmallProduct& product) {
#ifdef RINGFUSE_CHECK_OPERANDS
  check_ends(product);
#endif
#if defined(__x86_64__)
  if (product.words == Words::bf16_pairs) return multiply_pairs(product);
#endif
  if (simd == Simd::avx512) return multiply_avx512(product);
  if (simd == Simd::avx2) return multiply_avx2(product);
  for (std::int64_t left = 0; left < product.columns; left += 16) {
    auto half = panel_at<FloatTerms<Vector4>, 2>(product, left, 16);
    for (int turn = 0; turn < 2; ++turn, half.first_b += 8, half.first_out += 8) half.multiply_rows();
  }
}

}  // namespace ringfuse::cpu
