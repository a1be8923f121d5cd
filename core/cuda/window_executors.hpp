#pragma once

#include <ringfuse/core/cuda/queue.hpp>
#include <ringfuse/core/kernels/window.hpp>

namespace ringfuse::cuda {

void execute(const Queue& queue, const kernels::MaxPool& pool);
void execute(const Queue& queue, const kernels::MaxPoolGradient& pool);
void execute(const Queue& queue, const kernels::Resample& resample);
void execute(const Queue& queue, const kernels::MeanPool& pool);
void execute(const Queue& queue, const kernels::MeanPoolGradient& gradient);

}  // namespace ringfuse::cuda
