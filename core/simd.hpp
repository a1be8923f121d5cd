#pragma once

#include <cstdint>
#include <string_view>

// One build runs on every processor of its architecture: loops are compiled once for each SIMD level, and the level is
// chosen when the program runs. Products and convolutions aside, every level gives the same bits.

#if defined(__x86_64__)
#define RINGFUSE_AVX2 gnu::target("avx2,f16c,fma")
#define RINGFUSE_AVX512 gnu::target("avx2,f16c,fma,avx512f,avx512bw,avx512dq,avx512vl,prfchw")
#define RINGFUSE_AVX512_BF16 gnu::target("avx2,f16c,fma,avx512f,avx512bw,avx512dq,avx512vl,prfchw,avx512bf16")
#else
#define RINGFUSE_AVX2
#define RINGFUSE_AVX512
#endif

namespace ringfuse::cpu {

enum class Simd : std::uint8_t { portable, avx2, avx512 };

/// The highest level that this processor runs.
Simd best_simd();

bool has_avx512_bf16();

std::string_view name_of(Simd level);

namespace detail {

template <class Loops>
[[RINGFUSE_AVX2, gnu::flatten]] void with_avx2(const Loops& loops) {
  loops();
}

template <class Loops>
[[RINGFUSE_AVX512, gnu::flatten]] void with_avx512(const Loops& loops) {
  loops();
}

}  // namespace detail

/// Calls `loops`, compiled together with all that it inlines for the given level.
template <class Loops>
void vectorized(Simd level, const Loops& loops) {
  switch (level) {
    case Simd::avx512:
      return detail::with_avx512(loops);
    case Simd::avx2:
      return detail::with_avx2(loops);
    case Simd::portable:
      return loops();
  }
}

/// Makes this thread treat fp32 subnormals as zero, since x86 takes a hundred cycles for each otherwise. Returns the
/// previous mode, for `restore_float_mode`.
unsigned flush_subnormals();
unsigned keep_subnormals();
void restore_float_mode(unsigned mode);

}  // namespace ringfuse::cpu
