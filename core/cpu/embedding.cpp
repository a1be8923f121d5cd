#include <algorithm>
#include <cmath>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::Embedding& embedding) {
  const kernels::Lookup& lookup = embedding.lookup;
  team.parallel_for(lookup.tokens, lookup.width, [&](Range part) {
    const std::int64_t width = lookup.width;
    Floats buffers(2 * width);
    for (std::int64_t token = part.begin; token < part.end(); ++token) {
      const Operand result = embedding.out + token * width;
      float* out = place_for(result, buffers.data());
      if (lookup.has_row(token)) {
        widen(team.simd, embedding.table + lookup.ids[token] * width, out, width);
      } else {
        std::fill_n(out, width, NAN);
      }
      if (embedding.positions) {
        const float* position = read_floats(team.simd, embedding.positions + token % embedding.length * width,
                                            buffers.data() + width, width);
#pragma omp simd
        for (std::int64_t i = 0; i < width; ++i) out[i] += position[i];
      }
      write_floats(team.simd, out, result, width);
    }
  });
}

/// Each thread goes through all tokens, and takes those of its own rows of the table.
void execute(const Team& team, const kernels::EmbeddingGradient& gradient) {
  const kernels::Lookup& lookup = gradient.lookup;
  team.parallel_for(team.threads, lookup.tokens * lookup.width / team.threads, [&](Range part) {
    const std::int64_t width = lookup.width;
    Floats buffer(width);
    for (std::int64_t token = 0; token < lookup.tokens; ++token) {
      const int owner = lookup.ids[token] % team.threads;
      if (!lookup.has_row(token) || owner < part.begin || owner >= part.end()) continue;
      const float* upstream = read_floats(team.simd, gradient.upstream + token * width, buffer.data(), width);
      float* sums = gradient.table_gradient + lookup.ids[token] * width;
#pragma omp simd
      for (std::int64_t i = 0; i < width; ++i) sums[i] += upstream[i];
    }
  });
}

}  // namespace ringfuse::cpu
