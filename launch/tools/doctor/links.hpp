#pragma once

#include <vector>

// Which links to measure, and which endpoints explain the slow ones. An endpoint is a host, or a rank within one.

namespace ringfuse::launch {

/// One direction between two endpoints.
struct Link {
  int from = 0;
  int to = 0;
  double bytes_per_s = 0;
};

/// Rounds in which no endpoint has two links. Up to eight endpoints, each sends to every other; beyond that to seven,
/// near and far.
std::vector<std::vector<Link>> link_rounds(const std::vector<int>& endpoints);

/// The upper quartile. The median would not do, since one bad endpoint of three slows most of their links.
double typical_speed(std::vector<double> speeds);
double typical_speed(const std::vector<Link>& links);

/// An endpoint whose links in one direction are all slow.
struct SlowEndpoint {
  int endpoint = 0;
  bool is_sender = true;
  double best_bytes_per_s = 0;
};

struct SlowLinks {
  std::vector<SlowEndpoint> endpoints;
  std::vector<Link> links;  ///< The slow links that no slow endpoint explains.
};

SlowLinks find_slow_links(const std::vector<Link>& links, double min_bytes_per_s);

}  // namespace ringfuse::launch
