#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <ringfuse/comm/reducer.hpp>
#include <ringfuse/comm/world.hpp>

namespace ringfuse::comm {

/// What carries gradients between the ranks.
enum class Route : std::uint8_t {
  mpi,        ///< Our ring. From a GPU it goes through pinned host memory.
  nccl_ring,  ///< NCCL, held to its ring unless NCCL_ALGO is set.
  nccl,       ///< NCCL, with the algorithms that it chooses.
};

/// As in "NCCL 2.28.9 (Ring)". For NCCL it loads the module.
std::string describe(Route route, const Device& device);

/// Collective. The reducer for the reductions of a step, on `stream`.
std::unique_ptr<Reducer> open_route(Route route, World& world, Device& device, Stream& stream,
                                    std::span<const Reduction> step);

}  // namespace ringfuse::comm
