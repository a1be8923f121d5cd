#pragma once

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/kernels/norm.hpp>

namespace ringfuse::cuda {

/// Batch norm's result for a group that starts at this column.
template <int Width>
__device__ Group<Width> normalized(const kernels::ChannelStats& stats, Group<Width> x, std::int64_t column) {
  const Group<Width> means = load<Width>(stats.means, column);
  const Group<Width> scales = load<Width>(stats.scales, column);
  const Group<Width> biases = load<Width>(stats.biases, column);
  for (int lane = 0; lane < Width; ++lane)
    x[lane] = kernels::normalize(x[lane], means[lane], scales[lane], biases[lane]);
  return x;
}

}  // namespace ringfuse::cuda
