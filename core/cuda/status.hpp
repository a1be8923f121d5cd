#pragma once

#include <string>

#include <cuda_runtime_api.h>

#include <ringfuse/core/error.hpp>

namespace ringfuse::cuda {

/// Throws an Error unless the call succeeded. A kernel's fault surfaces in a later call, so `action` is only where it
/// was noticed.
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw Error(std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status) +
              ". Check the GPU with nvidia-smi; CUDA_LAUNCH_BLOCKING=1 shows which call is at fault");
}

}  // namespace ringfuse::cuda
