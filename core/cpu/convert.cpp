#include <algorithm>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/half.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ringfuse::cpu {
namespace {

template <class From, class To, class Convert>
void convert(Simd simd, const From* from, To* to, std::int64_t count, Convert one) {
  // The loop takes copies: a store of bytes could alias what a closure holds, and that stops vectorisation.
  const auto loop = [](const From* in, To* out, std::int64_t size, Convert each) {
#pragma omp simd
    for (std::int64_t i = 0; i < size; ++i) out[i] = each(in[i]);
  };
  vectorized(simd, [=] { loop(from, to, count, one); });
}

// Compilers neither find the fp16 instructions nor prefetch. These return how many values they converted.

#if defined(__x86_64__)

/// The 16-bit side is seldom in cache, and these loops are too brief for the processor's own prefetcher to get going.
inline void prefetch_ahead(const std::uint16_t* halves) { __builtin_prefetch(halves + 1024); }

/// Another rank may have read the destination last, so its lines are claimed early.
inline void prefetch_ahead(const float* from, std::uint16_t* to) {
  __builtin_prefetch(from + 2048);
  __builtin_prefetch(to + 1024, 1);
}

[[RINGFUSE_AVX2]] std::int64_t widen_fp16_avx2(const std::uint16_t* from, float* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    prefetch_ahead(from + i);
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  }
  return i;
}

[[RINGFUSE_AVX2]] std::int64_t narrow_fp16_avx2(const float* from, std::uint16_t* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    prefetch_ahead(from + i, to + i);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}

constexpr __mmask16 all_lanes = 0xFFFF;

[[RINGFUSE_AVX512]] std::int64_t widen_fp16_avx512(const std::uint16_t* from, float* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    prefetch_ahead(from + i);
    _mm512_storeu_ps(to + i, _mm512_maskz_cvtph_ps(all_lanes, _mm256_loadu_epi16(from + i)));
  }
  return i;
}

[[RINGFUSE_AVX512]] std::int64_t narrow_fp16_avx512(const float* from, std::uint16_t* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    prefetch_ahead(from + i, to + i);
    _mm256_storeu_epi16(to + i, _mm512_maskz_cvtps_ph(all_lanes, _mm512_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
  return i;
}

[[RINGFUSE_AVX512]] std::int64_t widen_bf16_avx512(const std::uint16_t* from, float* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    prefetch_ahead(from + i);
    const __m512i halves = _mm512_maskz_cvtepu16_epi32(all_lanes, _mm256_loadu_epi16(from + i));
    _mm512_storeu_si512(to + i, _mm512_maskz_slli_epi32(all_lanes, halves, 16));
  }
  return i;
}

/// `float_to_bf16` in the upper half of each lane.
[[RINGFUSE_AVX512]] inline __m512i rounded_to_bf16(const float* from) {
  const __m512 values = _mm512_loadu_ps(from);
  const __m512i bits = _mm512_castps_si512(values);
  const __mmask16 is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
  const __m512i rounded =
      _mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7FFF)), is_odd, bits, _mm512_set1_epi32(0x8000));
  return _mm512_mask_or_epi32(rounded, _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q), bits,
                              _mm512_set1_epi32(0x400000));
}

/// The compiler's own loop takes twice as long, which is more than the memory traffic hides.
[[RINGFUSE_AVX512]] std::int64_t narrow_bf16_avx512(const float* from, std::uint16_t* to, std::int64_t count) {
  const __m512i upper_halves = _mm512_set_epi16(63, 61, 59, 57, 55, 53, 51, 49, 47, 45, 43, 41, 39, 37, 35, 33, 31, 29,
                                                27, 25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
  std::int64_t i = 0;
  for (; i + 32 <= count; i += 32)
    _mm512_storeu_si512(
        to + i, _mm512_permutex2var_epi16(rounded_to_bf16(from + i), upper_halves, rounded_to_bf16(from + i + 16)));
  return i;
}

/// `float_to_bf16` in the lower half of each lane.
[[RINGFUSE_AVX2]] inline __m256i rounded_to_bf16_avx2(const float* from) {
  const __m256 values = _mm256_loadu_ps(from);
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i is_odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), is_odd);
  const __m256 quiet = _mm256_or_ps(values, _mm256_castsi256_ps(_mm256_set1_epi32(0x400000)));
  const __m256 chosen =
      _mm256_blendv_ps(_mm256_castsi256_ps(rounded), quiet, _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
  return _mm256_srli_epi32(_mm256_castps_si256(chosen), 16);
}

[[RINGFUSE_AVX2]] std::int64_t narrow_bf16_avx2(const float* from, std::uint16_t* to, std::int64_t count) {
  std::int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    const __m256i packed = _mm256_packus_epi32(rounded_to_bf16_avx2(from + i), rounded_to_bf16_avx2(from + i + 8));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i), _mm256_permute4x64_epi64(packed, 0xD8));
  }
  return i;
}

std::int64_t narrow_bf16_natively(Simd simd, const float* from, std::uint16_t* to, std::int64_t count) {
  if (simd == Simd::portable) return 0;
  return simd == Simd::avx512 ? narrow_bf16_avx512(from, to, count) : narrow_bf16_avx2(from, to, count);
}

std::int64_t widen_bf16_natively(Simd simd, const std::uint16_t* from, float* to, std::int64_t count) {
  return simd == Simd::avx512 ? widen_bf16_avx512(from, to, count) : 0;
}

std::int64_t widen_fp16_natively(Simd simd, const std::uint16_t* from, float* to, std::int64_t count) {
  if (simd == Simd::portable) return 0;
  return simd == Simd::avx512 ? widen_fp16_avx512(from, to, count) : widen_fp16_avx2(from, to, count);
}

std::int64_t narrow_fp16_natively(Simd simd, const float* from, std::uint16_t* to, std::int64_t count) {
  if (simd == Simd::portable) return 0;
  return simd == Simd::avx512 ? narrow_fp16_avx512(from, to, count) : narrow_fp16_avx2(from, to, count);
}

#else

std::int64_t widen_bf16_natively(Simd, const std::uint16_t*, float*, std::int64_t) { return 0; }
std::int64_t widen_fp16_natively(Simd, const std::uint16_t*, float*, std::int64_t) { return 0; }
std::int64_t narrow_bf16_natively(Simd, const float*, std::uint16_t*, std::int64_t) { return 0; }
std::int64_t narrow_fp16_natively(Simd, const float*, std::uint16_t*, std::int64_t) { return 0; }

#endif

template <class To>
constexpr auto cast_to = [](auto value) { return static_cast<To>(value); };

/// The processor's own prefetcher does not follow short rows that lie far apart.
constexpr std::int64_t rows_ahead = 12;

template <bool ToWrite>
void prefetch_row(Operand row, std::int64_t columns) {
  const std::int64_t bytes = std::min<std::int64_t>(columns * size_of(row.type), 256);
  for (std::int64_t byte = 0; byte < bytes; byte += 64)
    __builtin_prefetch(static_cast<char*>(row.data) + byte, ToWrite);
}

constexpr std::int64_t row_lanes = 16;

/// For rows of whole vectors. A call for each would cost more than its few values do.
template <bool ToWrite, class From, class Convert>
void convert_rows(Simd simd, const From* from, std::int64_t from_stride, float* to, std::int64_t to_stride,
                  std::int64_t rows, std::int64_t columns, Convert one) {
  vectorized(simd, [=] {
    for (std::int64_t row = 0; row < rows; ++row) {
      const From* in = from + row * from_stride;
      float* out = to + row * to_stride;
      const std::int64_t ahead = std::min(rows_ahead, rows - 1 - row);
      for (std::int64_t left = 0; left < columns; left += row_lanes) {
        if constexpr (ToWrite) {
          __builtin_prefetch(out + ahead * to_stride + left, 1);
        } else {
          __builtin_prefetch(in + ahead * from_stride + left);
        }
#pragma omp simd
        for (std::int64_t i = 0; i < row_lanes; ++i) out[left + i] = one(in[left + i]);
      }
    }
  });
}

}  // namespace

void widen(Simd simd, Operand from, float* to, std::int64_t count) {
  const auto* halves = static_cast<const std::uint16_t*>(from.data);
  switch (from.type) {
    case DType::fp16: {
      const std::int64_t done = widen_fp16_natively(simd, halves, to, count);
      if (done == count) return;
      return convert(simd, halves + done, to + done, count - done, [](std::uint16_t x) { return fp16_to_float(x); });
    }
    case DType::bf16: {
      const std::int64_t done = widen_bf16_natively(simd, halves, to, count);
      if (done == count) return;
      return convert(simd, halves + done, to + done, count - done, [](std::uint16_t x) { return bf16_to_float(x); });
    }
    case DType::fp32:
      return convert(simd, static_cast<const float*>(from.data), to, count, cast_to<float>);
    case DType::uint8:
      return convert(simd, static_cast<const std::uint8_t*>(from.data), to, count, cast_to<float>);
    case DType::int32:
      return convert(simd, static_cast<const std::int32_t*>(from.data), to, count, cast_to<float>);
    default:
      return;  // No kernel takes the other types.
  }
}

void narrow(Simd simd, const float* from, Operand to, std::int64_t count) {
  auto* halves = static_cast<std::uint16_t*>(to.data);
  switch (to.type) {
    case DType::fp16: {
      const std::int64_t done = narrow_fp16_natively(simd, from, halves, count);
      if (done == count) return;
      return convert(simd, from + done, halves + done, count - done, [](float x) { return float_to_fp16(x); });
    }
    case DType::bf16: {
      const std::int64_t done = narrow_bf16_natively(simd, from, halves, count);
      if (done == count) return;
      return convert(simd, from + done, halves + done, count - done, [](float x) { return float_to_bf16(x); });
    }
    case DType::fp32:
      return convert(simd, from, static_cast<float*>(to.data), count, cast_to<float>);
    case DType::uint8:
      return convert(simd, from, static_cast<std::uint8_t*>(to.data), count, cast_to<std::uint8_t>);
    case DType::int32:
      return convert(simd, from, static_cast<std::int32_t*>(to.data), count, cast_to<std::int32_t>);
    default:
      return;
  }
}

void widen_rows(Simd simd, Operand from, std::int64_t from_stride, float* to, std::int64_t to_stride, std::int64_t rows,
                std::int64_t columns) {
  if (columns % row_lanes == 0 && from.type == DType::fp32) {
    return convert_rows<false>(simd, static_cast<const float*>(from.data), from_stride, to, to_stride, rows, columns,
                               cast_to<float>);
  }
  if (columns % row_lanes == 0 && from.type == DType::bf16) {
    return convert_rows<false>(simd, static_cast<const std::uint16_t*>(from.data), from_stride, to, to_stride, rows,
                               columns, [](std::uint16_t x) { return bf16_to_float(x); });
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    if (row + rows_ahead < rows) prefetch_row<false>(from + (row + rows_ahead) * from_stride, columns);
    widen(simd, from + row * from_stride, to + row * to_stride, columns);
  }
}

void narrow_rows(Simd simd, const float* from, std::int64_t from_stride, Operand to, std::int64_t to_stride,
                 std::int64_t rows, std::int64_t columns) {
  if (columns % row_lanes == 0 && to.type == DType::fp32) {
    return convert_rows<true>(simd, from, from_stride, static_cast<float*>(to.data), to_stride, rows, columns,
                              cast_to<float>);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    if (row + rows_ahead < rows) prefetch_row<true>(to + (row + rows_ahead) * to_stride, columns);
    narrow(simd, from + row * from_stride, to + row * to_stride, columns);
  }
}

}  // namespace ringfuse::cpu
