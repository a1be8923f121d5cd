#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

#include <ringfuse/comm/buckets/collective_queue.hpp>
#include <ringfuse/optim/sharding/shard_plan.hpp>

namespace ringfuse::optim {

/// This rank's shard of the averaged gradients, and its own gradients until they are reduced. From stage 2 on, a bucket
/// has memory only from its first gradient to its reduction.
class ShardedGradients {
 public:
  using Observer = std::function<void(std::size_t tensor, const Tensor& gradient)>;

  /// `parameters` are the trained ones, in the plan's order. The references must outlive it.
  ShardedGradients(const ShardPlan& plan, const std::vector<NamedParameter>& parameters, comm::CollectiveQueue& queue,
                   std::int64_t scalar_count, const Observer& before_reduction);

  // After `finish_step`, these three hold averages over the ranks.
  const Tensor& shard() const { return shard_; }
  const Tensor& scalars() const { return scalars_; }
  const Tensor& usage() const { return usage_; }

  /// The memory for a tensor's gradient.
  Tensor memory_for(std::size_t tensor);

  /// Whether backward has more to add to the bucket.
  bool is_awaited(std::size_t bucket) const;

  /// Whether a bucket other than the small one has gradients that are not reduced yet.
  bool has_leftovers() const;

  /// Starts a reduce-scatter that adds to the shard. A bucket that is awaited contributes zeros, and keeps its
  /// gradients.
  void reduce(std::size_t bucket);

  /// Collective. Reduces the small bucket and the scalars, and waits for all reductions.
  void finish_step();

  /// The bytes that it keeps between steps.
  std::int64_t bytes() const { return (whole_ ? whole_ : shard_).bytes(); }

 private:
  struct Reduction {
    std::int64_t number;
    std::size_t bucket;
    Tensor addend;  ///< None for the bucket's first reduction in a step, which writes to the shard itself.
  };

  Tensor take_own(std::size_t bucket);
  void finish_oldest();

  const ShardPlan& plan_;
  const std::vector<NamedParameter>& parameters_;
  comm::CollectiveQueue& queue_;
  const Observer& before_reduction_;
  Device& device_;
  Tensor whole_;  ///< At stage 1: the shard, and all buckets.
  Tensor shard_;
  Tensor metadata_;  ///< Holds `scalars_`, then `usage_`.
  Tensor scalars_;
  Tensor usage_;
  Tensor ones_;
  std::vector<Tensor> buckets_;
  std::vector<bool> is_reduced_;  ///< By bucket, in this step.
  std::vector<bool> is_used_;     ///< By tensor, on this rank and in this step.
  std::deque<Reduction> in_flight_;
};

}  // namespace ringfuse::optim
