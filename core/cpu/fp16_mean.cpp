#include <algorithm>
#include <cmath>

#include <ringfuse/core/cpu/fp16_mean.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ringfuse::cpu {

#if defined(__x86_64__)

namespace {

struct Mean {
  std::span<const Term> terms;
  float divisor;
  bool inverts;  ///< Multiplying by the divisor's inverse gives the same bits.
  std::uint16_t* wire;
  float* out;
  std::int64_t count;

  const std::uint16_t* term(std::size_t index) const {
    return static_cast<const std::uint16_t*>(terms[index].values.data);
  }
};

[[RINGFUSE_AVX2]] std::int64_t mean_avx2(const Mean job) {
  std::int64_t i = 0;
  for (; i + 8 <= job.count; i += 8) {
    __m256 sum = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(job.term(0) + i)));
    for (std::size_t k = 1; k < job.terms.size(); ++k) {
      sum += _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(job.term(k) + i)));
    }
    const __m128i rounded =
        _mm256_cvtps_ph(job.inverts ? sum * (1 / job.divisor) : sum / job.divisor, _MM_FROUND_TO_NEAREST_INT);
    if (job.wire != nullptr) _mm_storeu_si128(reinterpret_cast<__m128i*>(job.wire + i), rounded);
    _mm256_storeu_ps(job.out + i, _mm256_cvtph_ps(rounded));
  }
  return i;
}

[[RINGFUSE_AVX512]] std::int64_t mean_avx512(const Mean job) {
  constexpr __mmask16 all = 0xFFFF;
  std::int64_t i = 0;
  for (; i + 16 <= job.count; i += 16) {
    __m512 sum = _mm512_maskz_cvtph_ps(all, _mm256_loadu_epi16(job.term(0) + i));
    for (std::size_t k = 1; k < job.terms.size(); ++k)
      sum += _mm512_maskz_cvtph_ps(all, _mm256_loadu_epi16(job.term(k) + i));
    const __m256i rounded = _mm512_maskz_cvtps_ph(all, job.inverts ? sum * (1 / job.divisor) : sum / job.divisor,
                                                  _MM_FROUND_TO_NEAREST_INT);
    if (job.wire != nullptr) _mm256_storeu_epi16(job.wire + i, rounded);
    _mm512_storeu_ps(job.out + i, _mm512_maskz_cvtph_ps(all, rounded));
  }
  return i;
}

}  // namespace

std::int64_t combine_fp16_natively(Simd simd, const Combination& job) {
  const auto is_plain = [](const Term& term) { return term.values.type == DType::fp16 && term.weight == 1; };
  if (simd == Simd::portable || job.fold != Fold::sum || job.wire.type != DType::fp16 || !job.out ||
      job.out.type != DType::fp32 || job.factor != 1 || !std::ranges::all_of(job.terms, is_plain)) {
    return 0;
  }
  int exponent = 0;
  const Mean mean{job.terms,
                  static_cast<float>(job.divisor),
                  std::frexp(job.divisor, &exponent) == 0.5,
                  static_cast<std::uint16_t*>(job.wire.data),
                  static_cast<float*>(job.out.data),
                  job.count};
  return simd == Simd::avx512 ? mean_avx512(mean) : mean_avx2(mean);
}

#else

std::int64_t combine_fp16_natively(Simd /*simd*/, const Combination& /*job*/) { return 0; }

#endif

}  // namespace ringfuse::cpu
