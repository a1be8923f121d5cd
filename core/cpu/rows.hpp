#pragma once

#include <array>
#include <cstdint>
#include <vector>

// Helpers for kernels that work on a row at a time.

namespace ringfuse::cpu {

/// Zeroed floats that start at a cache line: a vector that straddles two costs double.
class Floats {
 public:
  explicit Floats(std::int64_t count) : memory_(count + 15) {}

  float* data() { return &memory_[(-reinterpret_cast<std::uintptr_t>(memory_.data()) % 64) / sizeof(float)]; }

 private:
  std::vector<float> memory_;
};

/// Combines term(0) to term(count - 1). The lanes are spelled out, so every SIMD level does that in the same order.
template <class Term, class Combine>
float fold(std::int64_t count, float neutral, const Term& term, const Combine& combine) {
  constexpr std::int64_t lanes = 16;
  std::array<float, lanes> totals;
  totals.fill(neutral);
  std::int64_t start = 0;
  for (; start + lanes <= count; start += lanes) {
#pragma omp simd
    for (std::int64_t lane = 0; lane < lanes; ++lane) totals[lane] = combine(totals[lane], term(start + lane));
  }
  std::array<float, 4> quarter;
#pragma omp simd
  for (std::size_t i = 0; i < 4; ++i) {
    quarter[i] = combine(combine(totals[i], totals[i + 8]), combine(totals[i + 4], totals[i + 12]));
  }
  float total = combine(combine(quarter[0], quarter[2]), combine(quarter[1], quarter[3]));
#pragma GCC unroll 1
  for (; start < count; ++start) total = combine(total, term(start));
  return total;
}

template <class Term>
float sum_over(std::int64_t count, const Term& term) {
  return fold(count, 0, term, [](float a, float b) { return a + b; });
}

}  // namespace ringfuse::cpu
