#pragma once

#include <cstddef>
#include <deque>
#include <span>

#include <ringfuse/optim/sharding/sharded_gradients.hpp>
#include <ringfuse/optim/sharding/sharded_weights.hpp>
#include <ringfuse/optim/sharding/transfer_order.hpp>

namespace ringfuse::optim {

/// Starts the all-gathers and reduce-scatters as the model's passes need them.
///
/// All ranks must start the same collectives, yet one may have no samples, more micro-batches, or a branch of its own.
/// So transfers come only in whole passes of a TransferOrder, and before each the ranks vote on which pass it is, if
/// any. A rank serves a pass that it has no use for by dropping the weights and contributing zeros. A rank that needs a
/// transfer that has gone by serves the rest of that pass, and asks for another.
class ShardTransfers {
 public:
  /// The references must outlive it.
  ShardTransfers(const ShardPlan& plan, const TransferOrder& order, comm::CollectiveQueue& queue,
                 ShardedWeights& weights, ShardedGradients& gradients)
      : plan_(plan), order_(order), queue_(queue), weights_(weights), gradients_(gradients) {}

  /// Makes sure that the weights have a bucket that does not stay.
  void fetch(std::size_t bucket);

  /// Writes a tensor into the buckets that were gathered ahead of their use. They must have arrived.
  void assign(std::size_t tensor, const Tensor& value) const;

  void begin_backward(bool is_last);

  /// Call it in backward when a gradient is complete. Returns how many buckets this backward has reduced.
  std::size_t advance();
  void end_backward();

  /// Collective. Serves the other ranks' passes until none needs another.
  void join();

  /// Collective. Like `join`, and reduces all gradients but the small bucket's.
  void finish_step();

  /// Frees the buckets that do not stay.
  void release_weights();

 private:
  /// The highest vote wins.
  enum class PassKind : std::uint8_t { none, forward, backward };

  struct Gather {
    std::size_t bucket;
    std::int64_t number;
    Tensor whole;
  };

  PassKind vote(PassKind own);
  void start_pass(PassKind kind);
  void start_backward_once();
  void serve(PassKind kind);
  void finish_pass();
  void start_next();
  void start_what_is_ready();
  void drop_gathers(std::size_t count);

  const ShardPlan& plan_;
  const TransferOrder& order_;
  comm::CollectiveQueue& queue_;
  ShardedWeights& weights_;
  ShardedGradients& gradients_;

  std::span<const Transfer> rest_;  ///< Of the present pass.
  std::deque<Gather> gathers_;      ///< Started, and not yet used.
  RecentBuckets recent_;
  bool is_in_backward_ = false;
  bool has_started_backward_ = false;
  std::size_t reductions_ = 0;
};

}  // namespace ringfuse::optim
