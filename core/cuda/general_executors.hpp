#pragma once

#include <ringfuse/core/cuda/queue.hpp>
#include <ringfuse/core/kernels/general.hpp>

namespace ringfuse::cuda {

void execute(const Queue& queue, const kernels::Map& map);
void execute(const Queue& queue, const kernels::StridedCopy& copy);
void execute(const Queue& queue, const kernels::Reduce& reduce);
void execute(const Queue& queue, const kernels::Softmax& softmax);
void execute(const Queue& queue, const kernels::SoftmaxGradient& gradient);
void execute(const Queue& queue, const kernels::Gather& gather);
void execute(const Queue& queue, const kernels::ScatterAdd& scatter);

}  // namespace ringfuse::cuda
