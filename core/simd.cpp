#include <ringfuse/core/simd.hpp>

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
  if (!__builtin_cpu_supports("avx2")) return Simd::portable;  // Every processor with AVX2 has F16C and FMA too.
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Simd::avx512 : Simd::avx2;
}

bool has_avx512_bf16() { return __builtin_cpu_supports("avx512bf16"); }

constexpr unsigned flush_bits = 0x8040;  // For results and for inputs.
constexpr unsigned no_trap_bits = 0x1f80;

// Traps go off too: a program may have started OpenMP's workers with them, and loss scaling relies on overflow.
unsigned flush_subnormals() {
  const unsigned mode = _mm_getcsr();
  restore_float_mode(mode | flush_bits | no_trap_bits);
  return mode;
}

unsigned keep_subnormals() {
  const unsigned mode = _mm_getcsr();
  restore_float_mode(mode & ~flush_bits);
  return mode;
}

void restore_float_mode(unsigned mode) {
  // Setting it drains the pipeline.
  if (((_mm_getcsr() ^ mode) & (flush_bits | no_trap_bits)) != 0) _mm_setcsr(mode);
}

#else

Simd best_simd() { return Simd::portable; }
bool has_avx512_bf16() { return false; }
unsigned flush_subnormals() { return 0; }
unsigned keep_subnormals() { return 0; }
void restore_float_mode(unsigned /*mode*/) {}

#endif

}  // namespace ringfuse::cpu
