#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include <ringfuse/comm/backends/task.hpp>
#include <ringfuse/core/shape.hpp>

// What the algorithms over point-to-point messages share. A lap is one stretch of a buffer going through a whole
// algorithm. Several laps are in flight, each in a lane with a tag and buffers of its own.

namespace ringfuse::comm::host {

struct Tuning {
  /// Of a message that is reduced. It stays in cache from packing to sending, and is just under the size from which
  /// Open MPI's TCP asks the receiver first: that answer would queue behind the data going the other way.
  std::int64_t chunk_bytes = 63 << 10;
  int lanes = 8;

  std::int64_t slot_bytes = 32 << 10;  ///< What a rank shows its node in a round, for each two ranks of the node.
  std::int64_t rounds_in_a_segment = 128;
};

struct Lane {
  int tag = 0;
  std::byte* outgoing = nullptr;
  std::byte* incoming = nullptr;
};

/// Ties laps to the stages before and after them, in elements from the start.
struct Flow {
  std::int64_t available = std::numeric_limits<std::int64_t>::max();
  std::int64_t finished = 0;
};

/// Ranks in the order of a ring, each known by its position.
class RingGroup {
 public:
  /// `weights` says how many ranks' values each position brings; one, if it is empty.
  RingGroup(Transport& transport, std::vector<int> ranks, const std::vector<int>& weights, const Tuning& tuning);

  int size() const { return static_cast<int>(ranks_.size()); }
  int position() const { return position_; }
  int rank_at(int position) const { return ranks_[wrap(position)]; }
  int wrap(int position) const { return (position % size() + size()) % size(); }
  std::int64_t chunk_bytes() const { return tuning_.chunk_bytes; }

  /// Of the positions from `begin` to before `end`.
  int weight(int begin, int end) const { return weight_before_[end] - weight_before_[begin]; }
  int weight(int position) const { return weight(wrap(position), wrap(position) + 1); }

  /// Null if there are no bytes.
  std::unique_ptr<Request> send(const std::byte* data, std::int64_t bytes, int to, int tag) const;
  std::unique_ptr<Request> receive(std::byte* data, std::int64_t bytes, int from, int tag) const;

  /// Cuts `count` into laps and deals them to the lanes in turn, so all ranks run a lap in the same lane.
  using Lap = std::function<Task(Range, Lane)>;
  Task run_laps(std::int64_t count, std::int64_t lap_size, const Lap& lap, Flow& flow);

 private:
  Task run_lane(int lane, std::int64_t count, std::int64_t lap_size, const Lap& lap, Flow& flow);

  Transport& transport_;
  Tuning tuning_;
  std::vector<int> ranks_;
  std::vector<int> weight_before_{0};
  int position_;
  std::vector<std::vector<std::byte>> buffers_;  ///< For each lane, once it is used.
};

}  // namespace ringfuse::comm::host
