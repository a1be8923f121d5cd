#pragma once

#include <vector>

// Which links to measure, and whom to blame for the slow ones. An end is a host, or a rank within one.

namespace ringfuse::launch {

struct Link {
  int from = 0;
  int to = 0;
  double bytes_per_s = 0;
};

/// No end has two links in a round. Up to eight ends, each sends to every other; beyond that to seven, near and far.
std::vector<std::vector<Link>> link_rounds(const std::vector<int>& ends);

/// The upper quartile: one bad end of three spoils most of their links, so the median would not do.
double usual_speed(std::vector<double> speeds);
double usual_speed(const std::vector<Link>& links);

struct SlowEnd {
  int end = 0;
  bool sends = true;  ///< Or else it is what it receives that is slow.
  double best_bytes_per_s = 0;
};

struct Blame {
  std::vector<SlowEnd> ends;  ///< All of their links in one direction are slow.
  std::vector<Link> links;    ///< The slow ones that those do not explain.
};

Blame blame_slow_links(const std::vector<Link>& links, double least_bytes_per_s);

}  // namespace ringfuse::launch
