#include <algorithm>

#include <ringfuse/comm/topology.hpp>

namespace ringfuse::comm {

Topology::Topology(std::span<const int> leaders) {
  for (int rank = 0; rank < std::ssize(leaders); ++rank) {
    if (leaders[rank] == rank) nodes_.emplace_back();
    const int node = leaders[rank] == rank ? node_count() - 1 : node_of(leaders[rank]);
    node_of_.push_back(node);
    nodes_[node].push_back(rank);
  }
}

int Topology::local_rank_of(int rank) const {
  const std::vector<int>& neighbours = ranks_on(node_of(rank));
  return static_cast<int>(std::lower_bound(neighbours.begin(), neighbours.end(), rank) - neighbours.begin());
}

std::vector<std::vector<int>> Topology::group_by_node(std::span<const int> ranks) const {
  std::vector<std::vector<int>> groups(nodes_.size());
  for (const int rank : ranks) groups[node_of(rank)].push_back(rank);
  std::erase_if(groups, [](const std::vector<int>& group) { return group.empty(); });
  return groups;
}

}  // namespace ringfuse::comm
