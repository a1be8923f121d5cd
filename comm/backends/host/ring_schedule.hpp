#pragma once

// The schedule of the ring all-reduce. A segment is cut into one chunk per position. In each hop, every position sends
// a chunk to the next and receives one from the previous. In the first N-1 hops it reduces its own values into what it
// receives, and passes that on. Chunk p is then complete at position p: a reduce-scatter. The last N-1 hops copy the
// complete chunks to all others: an all-gather.

namespace ringfuse::comm::host {

struct Hop {
  int sent_chunk = 0;
  int received_chunk = 0;
  bool reduces = false;
};

constexpr int ring_hop_count(int positions) { return 2 * (positions - 1); }

constexpr Hop ring_hop(int position, int positions, int hop) {
  const int sent = (position - hop - 1 + 2 * positions) % positions;
  return {sent, (sent + positions - 1) % positions, hop < positions - 1};
}

}  // namespace ringfuse::comm::host
