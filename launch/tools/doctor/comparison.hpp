#pragma once

#include <string>

#include <ringfuse/comm/engine/engine.hpp>

namespace ringfuse::launch {

struct GpuComparison {
  std::int64_t kernels = 0;  ///< Trials of each, counted once for each type.
  std::int64_t collectives = 0;
  std::string attention;  ///< Which way it goes for GPT-2's heads in 16 bits.
  std::string left_out;   ///< Why some kernels could not be tried here, as without cuDNN; else empty.
};

/// Collective. Runs each kind of kernel and of collective on every rank's GPU and on its CPU. Throws a JobError that
/// names the GPUs and the kernels that disagree. `gpu` is what to call this rank's.
GpuComparison compare_gpus_with_cpu(comm::Engine& engine, const std::string& gpu, bool has_bf16);

}  // namespace ringfuse::launch
