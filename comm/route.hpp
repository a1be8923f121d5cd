#pragma once

#include <cstdint>
#include <string>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

struct NcclModule;

/// What carries a GPU's tensors between the ranks.
enum class Route : std::uint8_t {
  mpi,        ///< The host's algorithms, through pinned memory.
  nccl_ring,  ///< NCCL, held to its ring unless NCCL_ALGO is set.
  nccl,       ///< NCCL, with the algorithms that it chooses.
};

/// Collective. Loads NCCL if the route needs it, and checks that all ranks have it alike.
const NcclModule* prepare_route(Route route, World& world, bool has_gpu);

}  // namespace ringfuse::comm
