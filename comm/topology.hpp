#pragma once

#include <span>
#include <vector>

namespace ringfuse::comm {

/// Which ranks share a node. Nodes are numbered in the order of their lowest ranks.
class Topology {
 public:
  /// `leaders[r]` is the lowest rank on the node of rank r.
  explicit Topology(std::span<const int> leaders);

  int node_count() const { return static_cast<int>(nodes_.size()); }
  int node_of(int rank) const { return node_of_.at(rank); }

  /// In ascending order.
  const std::vector<int>& ranks_on(int node) const { return nodes_.at(node); }
  int local_rank_of(int rank) const;

  /// Groups `ranks` by node, so that a ring enters each node once however the launcher placed the ranks.
  std::vector<std::vector<int>> group_by_node(std::span<const int> ranks) const;

 private:
  std::vector<std::vector<int>> nodes_;
  std::vector<int> node_of_;
};

}  // namespace ringfuse::comm
