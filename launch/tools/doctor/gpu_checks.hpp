#pragma once

#include <string>

#include <ringfuse/comm/engine/engine.hpp>

namespace ringfuse::launch {

/// What was compared between a rank's GPU and its CPU. The counts have one check for each dtype.
struct GpuChecks {
  std::int64_t kernels = 0;
  std::int64_t collectives = 0;
  std::string attention;    ///< Whether attention is fused, for GPT-2's heads in 16 bits.
  std::string skip_reason;  ///< Why some kernels could not be checked, such as a missing cuDNN; else empty.
};

/// Collective. Runs each kind of kernel and of collective on every rank's GPU and on its CPU. Throws a JobError that
/// names the GPUs and the kernels that disagree. `gpu` is the name of this rank's GPU in that message.
GpuChecks compare_gpus_with_cpu(comm::Engine& engine, const std::string& gpu, bool has_bf16);

}  // namespace ringfuse::launch
