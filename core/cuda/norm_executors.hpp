#pragma once

#include <ringfuse/core/cuda/queue.hpp>
#include <ringfuse/core/kernels/norm.hpp>

namespace ringfuse::cuda {

void execute(const Queue& queue, const kernels::LayerNorm& norm);
void execute(const Queue& queue, const kernels::LayerNormGradient& gradient);
void execute(const Queue& queue, const kernels::ColumnMoments& moments);
void execute(const Queue& queue, const kernels::BatchNorm& norm);
void execute(const Queue& queue, const kernels::BatchNormSums& sums);
void execute(const Queue& queue, const kernels::BatchNormGradient& gradient);
void execute(const Queue& queue, const kernels::GroupNorm& norm);
void execute(const Queue& queue, const kernels::GroupNormGradient& gradient);

}  // namespace ringfuse::cuda
