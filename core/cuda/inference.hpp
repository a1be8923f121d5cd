#pragma once

#include <ringfuse/core/cuda/executors.hpp>

// A linear layer for generation: cuBLAS's product for a prompt, and the kernels below for one token.

namespace ringfuse::cuda {

class DenseExecutor;

void execute(const Queue& queue, DenseExecutor& dense, const kernels::InferenceLinear& linear);

/// One row of input times a weight [outputs, inputs], plus the bias.
struct RowDots {
  kernels::InferenceLinear linear;
};

/// One row of input times a weight [inputs, outputs], as `sums` [bands, outputs] that have yet to be added. The first
/// band includes the bias.
struct BandSums {
  static constexpr std::int64_t band_size = 16;

  kernels::InferenceLinear linear;
  std::int64_t bands = 0;
  float* sums = nullptr;
};

void execute(const Queue& queue, const RowDots& dots);
void execute(const Queue& queue, const BandSums& sums);

}  // namespace ringfuse::cuda
