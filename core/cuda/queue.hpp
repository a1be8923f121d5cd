#pragma once

#include <cuda_runtime_api.h>

#include <ringfuse/core/memory_pool.hpp>

namespace ringfuse::cuda {

/// Where kernels are launched: a stream on the thread's current device, and scratch memory that is reused in its order.
struct Queue {
  cudaStream_t stream;
  MemoryPool& scratch;
  int multiprocessors = 1;
};

}  // namespace ringfuse::cuda
