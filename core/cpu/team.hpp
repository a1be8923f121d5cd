#pragma once

#include <algorithm>
#include <cstdint>

#include <ringfuse/core/shape.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::cpu {

/// The OpenMP team that runs a stream's kernels: its thread count and SIMD level.
struct Team {
  int threads = 1;
  Simd simd = Simd::portable;

  bool multiplies_bf16() const { return simd == Simd::avx512 && has_avx512_bf16(); }

  /// Cuts `items` into one Range for each thread and calls `work` on them, vectorized. `item_size` is the number of
  /// elements that an item touches: small jobs are not worth waking a thread for. `work` must not throw.
  template <class Work>
  void parallel_for(std::int64_t items, std::int64_t item_size, const Work& work) const {
    constexpr std::int64_t elements_worth_a_thread = 16384;
    const std::int64_t parts = std::min({std::int64_t{threads}, items, items * item_size / elements_worth_a_thread});
    const std::int64_t count = std::max<std::int64_t>(parts, 1);
    for_each_part(count, [&](std::int64_t part) {
      const Range range = even_part({0, items}, count, part);
      vectorized(simd, [&] { work(range); });
    });
  }

  /// Calls `work(part)` for at most as many parts as there are threads, each on a thread of its own.
  template <class Work>
  void for_each_part(std::int64_t parts, const Work& work) const {
    if (parts == 1) return work(0);
      // Always the whole team: libgomp ends the threads that a smaller one leaves out, and starts new ones later.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (std::int64_t part = 0; part < parts; ++part) {
      const unsigned mode = flush_subnormals();
      work(part);
      restore_float_mode(mode);
    }
  }
};

/// Calls `work` on consecutive pieces of `whole`, each of `size` but for the last.
template <class Work>
void for_each_piece(Range whole, std::int64_t size, const Work& work) {
  for (std::int64_t begin = whole.begin; begin < whole.end(); begin += size) {
    work(Range{begin, std::min(size, whole.end() - begin)});
  }
}

}  // namespace ringfuse::cpu
