#pragma once

// The ring all-reduce, as data. A lap is cut into a chunk for each position. In each hop, every position sends a chunk
// to the next and receives one from the one before. In the first N-1 hops it folds its own values into what it
// receives, and passes that on. Chunk p is then complete at position p, which is a reduce-scatter. The last N-1 hops
// hand those very bits to all others, which is an all-gather.

namespace ringfuse::comm::host {

struct Hop {
  int sent_chunk = 0;
  int received_chunk = 0;
  bool folds = false;
};

constexpr int hops_in_a_lap(int positions) { return 2 * (positions - 1); }

constexpr Hop ring_hop(int position, int positions, int hop) {
  const int sent = (position - hop - 1 + 2 * positions) % positions;
  return {sent, (sent + positions - 1) % positions, hop < positions - 1};
}

}  // namespace ringfuse::comm::host
