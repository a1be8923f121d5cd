#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/engine/collectives.hpp>

namespace ringfuse::comm {

/// Averages gradients over all ranks, bucket by bucket, while backward goes on. The ranks agree on the plan once; after
/// that a step negotiates nothing. Only one exchange for each engine can skip negotiation: any further one sends its
/// buckets as named all-reduces, which gives the same bits. One thread calls the methods.
class GradientExchange {
 public:
  /// Collective. Throws a JobError if the ranks' plans differ. The engine must outlive the exchange.
  GradientExchange(Engine& engine, BucketPlan plan, std::int64_t scalar_count);
  ~GradientExchange();
  GradientExchange(const GradientExchange&) = delete;
  GradientExchange& operator=(const GradientExchange&) = delete;

  const BucketPlan& plan() const { return plan_; }

  /// The flat fp32 buffer that the plan lays out.
  const Tensor& gradients() const { return gradients_; }

  /// Per-step values, such as the loss. They are averaged after the last bucket, always in fp32.
  const Tensor& scalars() const { return scalars_; }

  /// After a step, for each tensor: the fraction of the ranks that had a gradient for it.
  const Tensor& usage() const { return usage_; }

  /// Makes `Engine::join` throw an error with this message.
  void disable_join(std::string reason) { schedule_.join_error = std::move(reason); }

  /// Says that the tensor's gradient has been queued on the compute stream, and will be left alone until `finish_step`.
  void mark_ready(std::size_t tensor);
  bool is_ready(std::size_t tensor) const { return tracker_.is_ready(tensor); }

  /// Call this once the scalars are written. A tensor that is not ready is unused on this rank, and counts as zero.
  /// Later work on the compute stream sees the averages.
  void finish_step();

 private:
  void add_bucket(const Tensor& values, DType wire, std::string description);
  void zero_unused_gradients();
  void launch(std::size_t end, bool ends_step);
  std::string describe_pending() const;

  Engine& engine_;
  BucketPlan plan_;
  BucketTracker tracker_;
  Tensor gradients_;
  Tensor metadata_;  ///< Holds `scalars_`, then `usage_`.
  Tensor scalars_;
  Tensor usage_;
  Tensor ones_;
  bool usage_is_ones_ = false;

  BucketSchedule schedule_;     ///< The plan's buckets, then the metadata. Empty for one rank.
  bool is_registered_ = false;  ///< Whether the engine runs `schedule_` without negotiation.
  int serial_;
  std::vector<Handle> named_handles_;
  std::size_t launched_ = 0;
  std::atomic<std::size_t> first_pending_ = 0;  ///< A copy of the tracker's, for the watchdog's thread.
};

}  // namespace ringfuse::comm
