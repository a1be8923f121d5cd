#include <numeric>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

__global__ void rotary_angles_kernel(kernels::RotaryAngles angles) {
  for (std::int64_t index = thread_in_grid(); index < angles.length * angles.pairs; index += threads_in_grid())
    angles.write(index);
}

/// A thread writes one group. Its partner is a neighbouring thread's group, so the second read comes from cache.
template <int Width>
__global__ void rotary_kernel(kernels::Rotary rotary) {
  for (std::int64_t index = thread_in_grid() * Width; index < rotary.rows * rotary.columns;
       index += threads_in_grid() * Width) {
    const std::int64_t row = index / rotary.columns;
    const std::int64_t column = index - row * rotary.columns;
    Group<Width> x = load<Width>(rotary.in, index);
    if (column < rotary.rotated_columns()) {
      const bool is_first_half = column / rotary.pairs % 2 == 0;
      const std::int64_t angle = row % rotary.length * rotary.pairs + column % rotary.pairs;
      const Group<Width> partner = load<Width>(rotary.in, is_first_half ? index + rotary.pairs : index - rotary.pairs);
      const Group<Width> cosines = load<Width>(rotary.cosines, angle);
      const Group<Width> sines = load<Width>(rotary.sines, angle);
      for (int lane = 0; lane < Width; ++lane)
        x[lane] = rotary.rotate(x[lane], partner[lane], is_first_half, cosines[lane], sines[lane]);
    }
    store(rotary.out, index, x);
  }
}

}  // namespace

void execute(const Queue& queue, const kernels::RotaryAngles& angles) {
  launch_threads(queue, angles.length * angles.pairs, rotary_angles_kernel, angles);
}

void execute(const Queue& queue, const kernels::Rotary& rotary) {
  with_widest_group(std::gcd(rotary.columns, rotary.pairs),
                    {rotary.in.data, rotary.out.data, rotary.cosines, rotary.sines}, [&](auto width) {
                      launch_threads(queue, rotary.rows * rotary.columns / width, rotary_kernel<decltype(width)::value>,
                                     rotary);
                    });
}

}  // namespace ringfuse::cuda
