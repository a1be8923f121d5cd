#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

struct NcclModule;

/// What carries a GPU's tensors between the ranks.
enum class Route : std::uint8_t {
  mpi,        ///< The host's algorithms, through pinned memory.
  nccl_ring,  ///< NCCL, held to its ring for large all-reduces, unless the user or the site has tuned it.
  nccl,       ///< NCCL, with the algorithms that it chooses.
};

/// NCCL refuses ranks that have one GPU, or MIG slices of one.
struct NcclFallback {
  /// If it is given, such ranks go through pinned memory, and the first of them is told. Else they fail.
  std::function<void(std::string_view)> warn{};

  std::string mpi_setting = "--transport mpi";  ///< How this program's user asks for that.
};

/// Collective. Loads NCCL if the route needs it, and checks that all ranks have it alike.
const NcclModule* prepare_route(Route route, World& world, bool has_gpu);

}  // namespace ringfuse::comm
