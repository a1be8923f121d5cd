#pragma once

#include <cstdint>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

struct NcclModule;

/// How GPU tensors are sent between the ranks, as `--transport` and `--nccl-algorithm` select it.
enum class GpuTransport : std::uint8_t {
  mpi,        ///< The host's algorithms, through pinned memory.
  nccl_ring,  ///< NCCL, forced to its ring for large all-reduces unless the user or the site has tuned it.
  nccl,       ///< NCCL, with the algorithms that it chooses.
};

/// Collective. Loads NCCL and checks that its version and settings agree on all ranks. Returns null for MPI.
const NcclModule* load_nccl_if_needed(GpuTransport gpu_transport, World& world, bool has_gpu);

}  // namespace ringfuse::comm
