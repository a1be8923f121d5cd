#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ringfuse::comm::host {

/// A lock-free queue in shared memory, through which the ranks of a node exchange data in rounds. In each round every
/// rank writes its slot and posts it, and later reads any slots and releases the round. Posting may run `depth` rounds
/// ahead.
class SharedSlots {
 public:
  static constexpr int depth = 4;

  static constexpr std::int64_t bytes_for(int ranks, std::int64_t slot_bytes) {
    return ranks * (header_bytes + depth * slot_bytes);
  }

  /// The memory starts as zeros. `slot_bytes` is a multiple of 8.
  SharedSlots(std::byte* memory, int ranks, int own, std::int64_t slot_bytes)
      : memory_(memory), ranks_(ranks), own_(own), slot_bytes_(slot_bytes) {}

  bool can_post() { return all_reach(posted_ - depth + 1, released_at, min_released_); }
  std::byte* own_slot() const { return slot(own_, posted_); }
  void post() { counter(own_, posted_at).store(++posted_, std::memory_order_release); }

  bool can_read() { return all_reach(released_ + 1, posted_at, min_posted_); }
  const std::byte* slot_of(int rank) const { return slot(rank, released_); }
  void release() { counter(own_, released_at).store(++released_, std::memory_order_release); }

 private:
  // Each counter has a pair of cache lines, which processors fetch together.
  static constexpr std::int64_t posted_at = 0;
  static constexpr std::int64_t released_at = 128;
  static constexpr std::int64_t header_bytes = 256;
  static_assert(std::atomic_ref<std::int64_t>::is_always_lock_free);

  std::byte* part_of(int rank) const { return memory_ + bytes_for(rank, slot_bytes_); }
  std::byte* slot(int rank, std::int64_t round) const {
    return part_of(rank) + header_bytes + round % depth * slot_bytes_;
  }
  std::atomic_ref<std::int64_t> counter(int rank, std::int64_t place) const {
    return std::atomic_ref(*reinterpret_cast<std::int64_t*>(part_of(rank) + place));
  }

  /// Whether all ranks' counters have reached `wanted`. The cache avoids reading lines that other cores are writing.
  bool all_reach(std::int64_t wanted, std::int64_t place, std::int64_t& cached_min) const {
    if (cached_min >= wanted) return true;
    cached_min = INT64_MAX;
    for (int rank = 0; rank < ranks_; ++rank) {
      cached_min = std::min(cached_min, counter(rank, place).load(std::memory_order_acquire));
    }
    return cached_min >= wanted;
  }

  std::byte* memory_;
  int ranks_;
  int own_;
  std::int64_t slot_bytes_;
  std::int64_t posted_ = 0;
  std::int64_t released_ = 0;
  std::int64_t min_posted_ = 0;
  std::int64_t min_released_ = 0;
};

}  // namespace ringfuse::comm::host
