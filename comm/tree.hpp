#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>

namespace ringfuse::comm {

/// Names a rank for messages, such as "rank 3 on node17".
using RankNames = std::function<std::string(int rank)>;

/// A rank's position in the tree that negotiation and heartbeats follow. A rank talks only to its parent and children.
struct Tree {
  static constexpr int fan_out = 8;

  int rank = 0;
  int ranks = 1;

  static constexpr int parent_of(int rank) { return (rank - 1) / fan_out; }

  bool is_root() const { return rank == 0; }
  int parent() const { return parent_of(rank); }
  int first_child() const { return rank * fan_out + 1; }
  int child_count() const { return std::clamp(ranks - first_child(), 0, fan_out); }

  /// A subtree includes its own root.
  bool has_in_subtree(int other) const {
    while (other > rank) other = parent_of(other);
    return other == rank;
  }

  int subtree_size() const {
    std::int64_t size = 0;
    for (std::int64_t first = rank, width = 1; first < ranks; first = first * fan_out + 1, width *= fan_out) {
      size += std::min(width, ranks - first);
    }
    return static_cast<int>(size);
  }
};

}  // namespace ringfuse::comm
