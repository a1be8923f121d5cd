#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace ringfuse::comm {

/// The all-reduce algorithm for host memory, as `--algorithm` selects it. `automatic` uses shared memory within a
/// node, and a ring or doubling between nodes; see backends/host/host_backend.cpp.
enum class Algorithm : std::uint8_t {
  automatic,
  window,        ///< Shared memory, on one node.
  hierarchical,  ///< Shared memory within each node, and a ring or doubling between them.
  ring,
  doubling,  ///< Recursive doubling, for small messages.
  mpi,       ///< The library's MPI_Allreduce.
};

inline constexpr std::array<std::string_view, 6> algorithm_names{"auto", "window",   "hierarchical",
                                                                 "ring", "doubling", "mpi"};

constexpr std::string_view name_of(Algorithm algorithm) { return algorithm_names[static_cast<std::size_t>(algorithm)]; }

/// `automatic` never uses the ring up to this size. Only a ring's rounding depends on an element's offset, so such
/// all-reduces can be fused without changing a bit.
inline constexpr std::int64_t small_message_bytes = 32 << 10;

/// Picks the faster algorithm for a group of `positions` ranks. Doubling sends the whole buffer log N times, while a
/// ring waits for 2N messages in a row.
constexpr Algorithm ring_or_doubling(int positions, std::int64_t bytes) {
  const int exchanges = std::bit_width(static_cast<unsigned>(positions - 1));
  const bool small = bytes <= small_message_bytes || bytes * exchanges <= positions * small_message_bytes / 2;
  return small ? Algorithm::doubling : Algorithm::ring;
}

}  // namespace ringfuse::comm
