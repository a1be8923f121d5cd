#include <algorithm>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

/// Calls `work(input offset, output offset, count)` on each tile of each row.
template <class Work>
void for_each_swiglu_tile(const Team& team, const kernels::SwiGlu& swiglu, const Work& work) {
  const std::int64_t tiles = divide_up(swiglu.columns, tile_size);
  team.parallel_for(swiglu.rows * tiles, std::min(swiglu.columns, tile_size), [&](Range jobs) {
    for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
      const std::int64_t row = job / tiles;
      const std::int64_t left = job % tiles * tile_size;
      work(row * swiglu.stride + left, row * swiglu.columns + left, std::min(tile_size, swiglu.columns - left));
    }
  });
}

}  // namespace

void execute(const Team& team, const kernels::SwiGlu& swiglu) {
  for_each_swiglu_tile(team, swiglu, [&](std::int64_t from, std::int64_t to, std::int64_t count) {
    std::array<Tile, 2> buffers;
    const float* gate = read_floats(team.simd, swiglu.gate + from, buffers[0].data(), count);
    const float* up = read_floats(team.simd, swiglu.up + from, buffers[1].data(), count);
    float* out = place_for(swiglu.out + to, buffers[0].data());
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = kernels::SwiGlu::formula(gate[i], up[i]);
    write_floats(team.simd, out, swiglu.out + to, count);
  });
}

void execute(const Team& team, const kernels::SwiGluGradient& gradient) {
  const kernels::SwiGlu& swiglu = gradient.forward;
  for_each_swiglu_tile(team, swiglu, [&](std::int64_t at_input, std::int64_t at_output, std::int64_t count) {
    std::array<Tile, 3> buffers;
    const float* gate = read_floats(team.simd, swiglu.gate + at_input, buffers[0].data(), count);
    const float* up = read_floats(team.simd, swiglu.up + at_input, buffers[1].data(), count);
    const float* upstream = read_floats(team.simd, gradient.upstream + at_output, buffers[2].data(), count);
    float* grad_gate = place_for(gradient.gate_gradient + at_input, buffers[0].data());
    float* grad_up = place_for(gradient.up_gradient + at_input, buffers[1].data());
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) {
      const float of_gate = kernels::SwiGluGradient::of_gate(upstream[i], gate[i], up[i]);
      grad_up[i] = kernels::SwiGluGradient::of_up(upstream[i], gate[i]);
      grad_gate[i] = of_gate;  // Last, since it may overwrite the gate.
    }
    write_floats(team.simd, grad_gate, gradient.gate_gradient + at_input, count);
    write_floats(team.simd, grad_up, gradient.up_gradient + at_input, count);
  });
}

}  // namespace ringfuse::cpu
