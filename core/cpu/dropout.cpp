#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::Dropout& dropout) {
  team.parallel_for(dropout.count, 1, [&](Range part) {
    const kernels::DropoutMask mask = dropout.mask;
    Tile buffer;
    for_each_piece(part, tile_size, [&](Range tile) {
      const float* in = read_floats(team.simd, dropout.in + tile.begin, buffer.data(), tile.size);
      float* out = place_for(dropout.out + tile.begin, buffer.data());
#pragma omp simd
      for (std::int64_t i = 0; i < tile.size; ++i) out[i] = in[i] * mask.factor(tile.begin + i);
      write_floats(team.simd, out, dropout.out + tile.begin, tile.size);
    });
  });
}

}  // namespace ringfuse::cpu
