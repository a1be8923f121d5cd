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

  /// Cuts `items` into one Range for each thread and calls `work` on them, vectorized. `item_size` is the number of
  /// elements that an item touches: small jobs are not worth waking a thread for. `work` must not throw.
  template <class Work>
  void parallel_for(std::int64_t items, std::int64_t item_size, const Work& work) const {
    constexpr std::int64_t elements_worth_a_thread = 16384;
    const std::int64_t parts = std::min({std::int64_t{threads}, items, items * item_size / elements_worth_a_thread});
    const auto run = [&](Range range) { vectorized(simd, [&] { work(range); }); };
    if (parts <= 1) return run({0, items});
      // Always the whole team: libgomp ends the threads that a smaller one leaves out, and starts new ones later.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (std::int64_t part = 0; part < parts; ++part) {
      const unsigned mode = flush_subnormals();
      run(even_part({0, items}, parts, part));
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
