#include <algorithm>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {

void execute(const Team& team, const kernels::RotaryAngles& angles) {
  constexpr std::int64_t cost_of_angle = 64;  // In elements of a plain pass.
  team.parallel_for(angles.length * angles.pairs, cost_of_angle, [&](Range part) {
    for (std::int64_t index = part.begin; index < part.end(); ++index) angles.write(index);
  });
}

void execute(const Team& team, const kernels::Rotary& given) {
  team.parallel_for(given.rows, given.columns, [&](Range part) {
    const kernels::Rotary rotary = given;  // A copy, which the stores below cannot alias.
    const std::int64_t columns = rotary.columns;
    const std::int64_t pairs = rotary.pairs;
    Floats in_buffer(columns);
    Floats out_buffer(columns);
    for (std::int64_t row = part.begin; row < part.end(); ++row) {
      const float* in = read_floats(team.simd, rotary.in + row * columns, in_buffer.data(), columns);
      float* out = place_for(rotary.out + row * columns, out_buffer.data());
      const float* cosines = rotary.cosines + row % rotary.length * pairs;
      const float* sines = rotary.sines + row % rotary.length * pairs;
      for (std::int64_t head = 0; head < rotary.rotated_columns(); head += 2 * pairs) {
#pragma omp simd
        for (std::int64_t i = 0; i < pairs; ++i) {
          const float first = in[head + i];
          const float second = in[head + pairs + i];
          out[head + i] = rotary.rotate(first, second, /*is_first_half=*/true, cosines[i], sines[i]);
          out[head + pairs + i] = rotary.rotate(second, first, /*is_first_half=*/false, cosines[i], sines[i]);
        }
      }
      std::copy(in + rotary.rotated_columns(), in + columns, out + rotary.rotated_columns());
      write_floats(team.simd, out, rotary.out + row * columns, columns);
    }
  });
}

}  // namespace ringfuse::cpu
