#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include <ringfuse/comm/backends/task.hpp>
#include <ringfuse/core/shape.hpp>

// What the algorithms over point-to-point messages share. They cut a buffer into segments, and run the whole algorithm
// on each. Several segments are in flight at once, each on a channel with its own tag and buffers.

namespace ringfuse::comm::host {

/// The block sizes of the host algorithms.
struct Tuning {
  /// The size of one message of a reduction. It stays in cache from packing to sending, and is just under the eager
  /// limit of Open MPI's TCP: above that, the receiver's acknowledgement would queue behind data going the other way.
  std::int64_t chunk_bytes = 63 << 10;
  int channels = 8;

  std::int64_t slot_bytes = 32 << 10;  ///< The size of a shared-memory slot, for each two ranks of the node.
  std::int64_t rounds_per_pass = 128;
};

struct Channel {
  int tag = 0;
  std::byte* outgoing = nullptr;
  std::byte* incoming = nullptr;
};

/// Connects an algorithm to the pipeline stages around it: it reads the first `available` elements, and has completed
/// the first `finished`.
struct PipelineProgress {
  std::int64_t available = std::numeric_limits<std::int64_t>::max();
  std::int64_t finished = 0;
};

/// A group of ranks in ring order. A rank's index in the ring is its "position".
class RingGroup {
 public:
  /// `weights` gives the number of ranks whose values each position contributes. If it is empty, each contributes one.
  RingGroup(Transport& transport, std::vector<int> ranks, const std::vector<int>& weights, const Tuning& tuning);

  int size() const { return static_cast<int>(ranks_.size()); }
  int position() const { return position_; }
  int rank_at(int position) const { return ranks_[wrap(position)]; }
  int wrap(int position) const { return (position % size() + size()) % size(); }
  std::int64_t chunk_bytes() const { return tuning_.chunk_bytes; }

  /// The total weight of the positions in [begin, end).
  int weight(int begin, int end) const { return weight_before_[end] - weight_before_[begin]; }
  int weight(int position) const { return weight(wrap(position), wrap(position) + 1); }

  /// These take positions, not ranks. They return null if `bytes` is not positive.
  std::unique_ptr<Request> send(const std::byte* data, std::int64_t bytes, int to, int tag) const;
  std::unique_ptr<Request> receive(std::byte* data, std::int64_t bytes, int from, int tag) const;

  /// Cuts `count` elements into segments and assigns them to channels round-robin, in the same way on all ranks.
  using SegmentTask = std::function<Task(Range, Channel)>;
  Task run_segments(std::int64_t count, std::int64_t segment_size, const SegmentTask& run_segment,
                    PipelineProgress& pipeline);

 private:
  Task run_channel(int channel, std::int64_t count, std::int64_t segment_size, const SegmentTask& run_segment,
                   PipelineProgress& pipeline);

  Transport& transport_;
  Tuning tuning_;
  std::vector<int> ranks_;
  std::vector<int> weight_before_{0};
  int position_;
  std::vector<std::vector<std::byte>> buffers_;  ///< One for each channel, allocated on first use.
};

}  // namespace ringfuse::comm::host
