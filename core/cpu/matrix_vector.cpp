#include <algorithm>
#include <array>
#include <cstring>

#include <ringfuse/core/cpu/matrix_vector.hpp>
#include <ringfuse/core/half.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// Vectors are passed by reference, since their calling convention differs between SIMD levels.

namespace ringfuse::cpu {
namespace {

using Lanes4 = float __attribute__((vector_size(16)));
using Lanes8 = float __attribute__((vector_size(32)));
using Lanes16 = float __attribute__((vector_size(64)));

template <class Lanes>
constexpr std::int64_t lane_count = sizeof(Lanes) / sizeof(float);

enum class Fp16 : std::uint16_t {};
enum class Bf16 : std::uint16_t {};

float widened(float value) { return value; }
float widened(Fp16 value) { return fp16_to_float(static_cast<std::uint16_t>(value)); }
float widened(Bf16 value) { return bf16_to_float(static_cast<std::uint16_t>(value)); }

template <class Lanes, class Stored>
void load_lanes(Lanes& to, const Stored* from) {
  if constexpr (std::is_same_v<Stored, float>) {
    std::memcpy(&to, from, sizeof to);
  } else {
    std::array<float, lane_count<Lanes>> values;
    for (std::size_t lane = 0; lane < values.size(); ++lane) values[lane] = widened(from[lane]);
    std::memcpy(&to, values.data(), sizeof to);
  }
}

#if defined(__x86_64__)

[[RINGFUSE_AVX2]] void load_lanes(Lanes8& to, const Fp16* from) {
  to = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

[[RINGFUSE_AVX2]] void load_lanes(Lanes8& to, const Bf16* from) {
  const __m256i words = _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  to = _mm256_castsi256_ps(_mm256_slli_epi32(words, 16));
}

// GCC 12 warns about the unmasked forms.
constexpr __mmask16 every_lane = 0xFFFF;

[[RINGFUSE_AVX512]] void load_lanes(Lanes16& to, const Fp16* from) {
  to = _mm512_maskz_cvtph_ps(every_lane, _mm256_loadu_epi16(from));
}

[[RINGFUSE_AVX512]] void load_lanes(Lanes16& to, const Bf16* from) {
  const __m512i words = _mm512_maskz_cvtepu16_epi32(every_lane, _mm256_loadu_epi16(from));
  to = _mm512_castsi512_ps(_mm512_maskz_slli_epi32(every_lane, words, 16));
}

#endif

float sum_lanes(const Lanes4& lanes) { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }

template <class Lanes>
float sum_lanes(const Lanes& lanes) {
  std::conditional_t<lane_count<Lanes> == 16, Lanes8, Lanes4> low;
  decltype(low) high;
  std::memcpy(&low, &lanes, sizeof low);
  std::memcpy(&high, reinterpret_cast<const char*>(&lanes) + sizeof low, sizeof high);
  low += high;
  return sum_lanes(low);
}

/// One core gets more from memory if it reads several distant parts of the matrix side by side.
constexpr int row_streams = 4;
constexpr int bytes_ahead = 1024;

template <class Lanes, class Stored>
void load_and_prefetch(Lanes& to, const Stored* from) {
  __builtin_prefetch(reinterpret_cast<const char*>(from) + bytes_ahead);
  load_lanes(to, from);
}

// Both take `Rows` rows that lie `apart` rows apart, from row `top` on.

struct DotRows {
  template <class Lanes, class Stored, int Rows>
  static void run(const MatrixVector& product, std::int64_t top, std::int64_t apart) {
    const std::int64_t columns = product.columns;
    const Stored* first = static_cast<const Stored*>(product.matrix.data) + top * columns;
    Lanes sums[Rows] = {};  // NOLINT(modernize-avoid-c-arrays): std::array drops the vector attribute.
    std::int64_t column = 0;
    for (; column + lane_count<Lanes> <= columns; column += lane_count<Lanes>) {
      Lanes factors;
      load_lanes(factors, product.vector + column);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        Lanes values;
        load_and_prefetch(values, first + r * apart * columns + column);
        sums[r] += values * factors;
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      float sum = sum_lanes(sums[r]);
      for (std::int64_t c = column; c < columns; ++c)
        sum += widened(first[r * apart * columns + c]) * product.vector[c];
      product.out[top + r * apart] = sum;
    }
  }
};

struct AddScaledRows {
  template <class Lanes, class Stored, int Rows>
  static void run(const MatrixVector& product, std::int64_t top, std::int64_t apart) {
    const std::int64_t columns = product.columns;
    const Stored* first = static_cast<const Stored*>(product.matrix.data) + top * columns;
    float* out = product.out;
    std::array<float, Rows> factors;
    for (int r = 0; r < Rows; ++r) factors[r] = product.vector[top + r * apart];
    std::int64_t column = 0;
    for (; column + lane_count<Lanes> <= columns; column += lane_count<Lanes>) {
      Lanes sums;
      load_lanes(sums, out + column);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        Lanes values;
        load_and_prefetch(values, first + r * apart * columns + column);
        sums += values * factors[r];
      }
      std::memcpy(out + column, &sums, sizeof sums);
    }
    for (; column < columns; ++column) {
      for (int r = 0; r < Rows; ++r) out[column] += widened(first[r * apart * columns + column]) * factors[r];
    }
  }
};

template <class Loop, class Lanes, class Stored>
void stream_rows(const MatrixVector& product) {
  const std::int64_t apart = product.rows / row_streams;
  for (std::int64_t top = 0; top < apart; ++top) Loop::template run<Lanes, Stored, row_streams>(product, top, apart);
  for (std::int64_t top = apart * row_streams; top < product.rows; ++top)
    Loop::template run<Lanes, Stored, 1>(product, top, 0);
}

template <class Loop, class Lanes>
void stream_any_type(const MatrixVector& product) {
  if (product.matrix.type == DType::fp16) return stream_rows<Loop, Lanes, Fp16>(product);
  if (product.matrix.type == DType::bf16) return stream_rows<Loop, Lanes, Bf16>(product);
  stream_rows<Loop, Lanes, float>(product);
}

template <class Loop>
void stream_at_level(Simd simd, const MatrixVector& product) {
  if (simd == Simd::avx512) return detail::with_avx512([&] { stream_any_type<Loop, Lanes16>(product); });
  if (simd == Simd::avx2) return detail::with_avx2([&] { stream_any_type<Loop, Lanes8>(product); });
  stream_any_type<Loop, Lanes4>(product);
}

}  // namespace

void dot_rows(Simd simd, const MatrixVector& product) { stream_at_level<DotRows>(simd, product); }

void sum_scaled_rows(Simd simd, const MatrixVector& product) {
  std::fill_n(product.out, product.columns, 0.0F);
  stream_at_level<AddScaledRows>(simd, product);
}

}  // namespace ringfuse::cpu
