#pragma once

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/kernels/norm.hpp>

namespace ringfuse::cuda {

/// Batch norm's statistics for a group that starts at this column.
template <int Width>
struct ChannelGroup {
  __device__ ChannelGroup(const kernels::ChannelStats& stats, std::int64_t column)
      : means(load<Width>(stats.means, column)),
        scales(load<Width>(stats.scales, column)),
        biases(load<Width>(stats.biases, column)) {}

  __device__ Group<Width> normalized(Group<Width> x) const {
    for (int lane = 0; lane < Width; ++lane)
      x[lane] = kernels::normalize(x[lane], means[lane], scales[lane], biases[lane]);
    return x;
  }

  Group<Width> means;
  Group<Width> scales;
  Group<Width> biases;
};

template <int Width>
__device__ Group<Width> normalized(const kernels::ChannelStats& stats, const Group<Width>& x, std::int64_t column) {
  return ChannelGroup<Width>(stats, column).normalized(x);
}

}  // namespace ringfuse::cuda
