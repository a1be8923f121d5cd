#pragma once

#include <algorithm>
#include <cstdint>

#include <ringfuse/core/cuda/executors.hpp>
#include <ringfuse/core/cuda/status.hpp>
#include <ringfuse/core/shape.hpp>

// Launching, and what the threads of a block do together. Grids and blocks have one dimension. Kernels keep to what the
// tests' emulator runs: no PTX, no CUB, no dynamic shared memory.

#ifdef __CUDACC__
#define RINGFUSE_UNROLL _Pragma("unroll")
#else
#define RINGFUSE_UNROLL
#endif

namespace ringfuse::cuda {

constexpr int warp_size = 32;
constexpr int block_size = 256;

/// Starts a block for each of `jobs`, up to a limit. Kernels loop over their jobs in strides of the grid.
template <class... Parameters, class... Arguments>
void launch(const Queue& queue, std::int64_t jobs, int threads, void (*kernel)(Parameters...), Arguments... arguments) {
  if (jobs == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(std::min<std::int64_t>(jobs, 1 << 16)));
  config.blockDim = dim3(threads);
  config.stream = queue.stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// Launches a kernel with one thread per job.
template <class Kernel, class... Arguments>
void launch_threads(const Queue& queue, std::int64_t jobs, Kernel kernel, Arguments... arguments) {
  launch(queue, divide_up(jobs, block_size), block_size, kernel, arguments...);
}

/// The block size for a kernel with one block per row of this many groups.
inline int threads_for_row(std::int64_t groups) { return groups <= 4 * warp_size ? warp_size : block_size; }

inline __device__ std::int64_t thread_in_grid() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
inline __device__ std::int64_t threads_in_grid() { return std::int64_t{gridDim.x} * blockDim.x; }

struct Plus {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return a + b;
  }
};

struct Minimum {
  template <class Value>
  __device__ Value operator()(Value a, Value b) const {
    return b < a ? b : a;
  }
};

/// Combines the values of all threads of the block, which must all call it, and gives each of them the result.
template <class Value, class Combine>
__device__ Value reduce_block(Value value, Combine combine) {
  __shared__ Value of_warp[1024 / warp_size];
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
  }
  if (blockDim.x == warp_size) return value;
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  Value result = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) result = combine(result, of_warp[warp]);
  __syncthreads();  // Before the next call writes again.
  return result;
}

}  // namespace ringfuse::cuda
