#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include <ringfuse/optim/sharding/shard_plan.hpp>

namespace ringfuse::optim {

/// The buckets whose weights a rank keeps at stage 3: those that it read last. No kernel reads more parameters.
class RecentBuckets {
 public:
  static constexpr std::size_t capacity = 3;

  /// Returns whether the bucket is among them, and then makes it the latest.
  bool touch(std::size_t bucket);

  /// Returns the bucket that has to make room, if any.
  std::optional<std::size_t> add(std::size_t bucket);

  std::deque<std::size_t> take_all() { return std::exchange(buckets_, {}); }

 private:
  std::deque<std::size_t> buckets_;
};

/// The all-gather of a bucket's weights, or the reduce-scatter of its gradients.
struct Transfer {
  std::size_t bucket = 0;
  bool is_gather = false;

  bool operator==(const Transfer&) const = default;
};

/// The transfers of a forward and of a backward pass, in the order in which all ranks start them. Forward gathers every
/// bucket that does not stay, and backward reduces every trained bucket but the small one, once.
struct TransferOrder {
  /// How many gathers are under way ahead of the bucket in use.
  static constexpr std::size_t prefetch = 2;

  TransferOrder(const AccessTrace& trace, const ShardPlan& plan);

  std::vector<Transfer> forward;
  std::vector<Transfer> backward;
};

}  // namespace ringfuse::optim
