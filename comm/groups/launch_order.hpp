#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

namespace ringfuse::comm {

/// Puts the kernels of all communicators into one order that every rank follows, as NCCL demands. So they end even on a
/// GPU that runs one at a time. This is Skeen's algorithm: each member proposes a time, and the latest one holds.
///
/// Propose only once all members have submitted the operation. Then no launch waits for anything that a program has yet
/// to do.
class LaunchOrder {
 public:
  /// A time, and the communicator's key to break ties.
  using Place = std::pair<std::int64_t, std::uint64_t>;

  Place propose(std::uint64_t key) { return *places_.emplace(++clock_, key).first; }

  Place settle(const Place& proposed, std::int64_t latest) {
    places_.erase(proposed);
    clock_ = std::max(clock_, latest);
    return *places_.emplace(latest, proposed.second).first;
  }

  /// A proposal can only move back, so one that is behind a settled place stays there.
  bool is_next(const Place& settled) const { return *places_.begin() == settled; }

  void remove(const Place& launched) { places_.erase(launched); }

 private:
  std::int64_t clock_ = 0;
  std::set<Place> places_;
};

}  // namespace ringfuse::comm
