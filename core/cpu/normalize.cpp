#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::Normalize& given) {
  team.parallel_for(given.count / given.period, given.period, [&](Range rows) {
    const kernels::Normalize normalize = given;
    Tile buffer;
    for (std::int64_t row = rows.begin; row < rows.end(); ++row) {
      for_each_piece({0, normalize.period}, tile_size, [&](Range tile) {
        const std::int64_t first = row * normalize.period + tile.begin;
        const float* in = read_floats(team.simd, normalize.in + first, buffer.data(), tile.size);
        float* out = place_for(normalize.out + first, buffer.data());
#pragma omp simd
        for (std::int64_t i = 0; i < tile.size; ++i) out[i] = normalize(in[i], tile.begin + i);
        write_floats(team.simd, out, normalize.out + first, tile.size);
      });
    }
  });
}

}  // namespace ringfuse::cpu
