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

std::vector<int> Topology::ring_order() const {
  std::vector<int> order;
  for (const std::vector<int>& ranks : nodes_) order.insert(order.end(), ranks.begin(), ranks.end());
  return order;
}

}  // namespace ringfuse::comm
