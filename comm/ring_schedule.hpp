#pragma once

#include <ringfuse/core/kernels/elementwise.hpp>

// The ring all-reduce, as data. A lap reduces one stretch of a buffer, cut into a chunk for each rank. In each hop of
// the lap, every rank sends a chunk to the next position in the ring and receives one from the position before. In the
// first N-1 hops a rank folds its own values into what it receives, and passes that on. Each chunk is then complete at
// one rank, and the last N-1 hops hand those very bits to all others.

namespace ringfuse::comm {

struct Hop {
  int sent_chunk = 0;
  int received_chunk = 0;
  bool folds = false;     ///< The rank's own values go into what it received.
  bool complete = false;  ///< After that, the received chunk is the mean over all ranks.
  kernels::ExtendMean fold;
};

constexpr int hops_in_a_lap(int ranks) { return 2 * (ranks - 1); }

constexpr Hop ring_hop(int position, int ranks, int hop, DType wire) {
  const int sent = ((position - hop) % ranks + ranks) % ranks;
  const bool complete = hop >= ranks - 2;
  const auto carried = static_cast<float>(hop + 1);
  // A 16-bit wire carries the running mean: a sum would overflow, and values divided beforehand would underflow. fp32
  // has the range for a sum, which is exact more often.
  const kernels::ExtendMean fold = wire != DType::fp32 ? kernels::ExtendMean{carried, carried + 1}
                                                       : kernels::ExtendMean{1, complete ? carried + 1 : 1};
  return {sent, (sent + ranks - 1) % ranks, hop < ranks - 1, complete, fold};
}

}  // namespace ringfuse::comm
