#pragma once

#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/launch/tools/doctor/links.hpp>

// The doctor's measurements. All are collective, and return the same on every rank. Whatever looks slow is measured
// again, so that a brief disturbance causes no finding.

namespace ringfuse::launch {

struct AllReduceProbe {
  std::int64_t bytes = 0;
  double bus_bytes_per_s = 0;  ///< As nccl-tests defines it.
  double latency_seconds = 0;
};

/// Runs all-reduces in fp16 and in fp32. Throws a JobError if any rank gets a wrong element.
AllReduceProbe probe_all_reduce(comm::Engine& engine);

/// Times the links among the ranks of each group, over the transport that gradients use. The groups run concurrently.
std::vector<std::vector<Link>> probe_links(comm::Engine& engine, const std::vector<std::vector<int>>& groups,
                                           double slow_below);

/// Each rank's FLOP/s in a matrix product, whose result is checked. Ranks measure in their `turn`, from 0.
std::vector<double> probe_compute(comm::Engine& engine, int turn, double slow_below);

}  // namespace ringfuse::launch
