#include <ringfuse/core/cpu/simd.hpp>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace ringfuse::cpu {

std::string_view name_of(Simd level) {
  if (level == Simd::portable) return "portable";
  return level == Simd::avx2 ? "avx2" : "avx512";
}

#if defined(__x86_64__)

Simd best_simd() {
  if (!__builtin_cpu_supports("avx2")) return Simd::portable;  // Every processor with AVX2 has F16C too.
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Simd::avx512 : Simd::avx2;
}

unsigned flush_subnormals() {
  constexpr unsigned flush_results = 0x8000;
  constexpr unsigned flush_inputs = 0x0040;
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | flush_results | flush_inputs);
  return mode;
}

void restore_float_mode(unsigned mode) { _mm_setcsr(mode); }

#else

Simd best_simd() { return Simd::portable; }
unsigned flush_subnormals() { return 0; }
void restore_float_mode(unsigned /*mode*/) {}

#endif

}  // namespace ringfuse::cpu
