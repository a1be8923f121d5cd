#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace ringfuse::comm {

/// How an all-reduce of host memory goes.
enum class Algorithm : std::uint8_t {
  automatic,
  window,        ///< Shared memory, on one node.
  hierarchical,  ///< The window within each node, and a ring or doubling between them.
  ring,
  doubling,  ///< For small messages.
  mpi,       ///< The library's MPI_Allreduce.
};

inline constexpr std::array<std::string_view, 6> algorithm_names{"auto", "window",   "hierarchical",
                                                                 "ring", "doubling", "mpi"};

constexpr std::string_view name_of(Algorithm algorithm) { return algorithm_names[static_cast<std::size_t>(algorithm)]; }

/// No all-reduce of up to this many bytes goes round a ring by choice, so those may be fused without changing a bit.
inline constexpr std::int64_t small_message_bytes = 32 << 10;

/// Doubling sends everything log N times, and a ring waits for 2N messages in a row. They break even about here.
constexpr Algorithm between(int positions, std::int64_t bytes) {
  const int exchanges = std::bit_width(static_cast<unsigned>(positions - 1));
  const bool small = bytes <= small_message_bytes || bytes * exchanges <= positions * small_message_bytes / 2;
  return small ? Algorithm::doubling : Algorithm::ring;
}

}  // namespace ringfuse::comm
