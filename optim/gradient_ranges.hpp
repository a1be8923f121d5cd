#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/kernels/update.hpp>

namespace ringfuse::optim {

/// A histogram of one tensor's gradient values over fp16's range.
struct TensorRanges {
  std::string name;
  std::array<std::int64_t, kernels::magnitude_count> counts{};  ///< By Magnitude, over all steps and ranks.

  double share_of(kernels::Magnitude magnitude) const;
};

/// Counts where gradient values lie in fp16's range. It reads each rank's scaled fp32 gradient before the reduction,
/// since after rounding to fp16 an underflow cannot be told from a zero.
class GradientRanges {
 public:
  /// The plan must outlive it.
  GradientRanges(comm::Engine& engine, const comm::BucketPlan& plan);

  /// Queues the count of one tensor's gradient.
  void count(std::size_t tensor, const Tensor& gradient) const;

  /// Sets this rank's counts to those of a checkpoint.
  void restore(std::span<const TensorRanges> earlier) const;

  /// Collective. The sums over all ranks, in the plan's order.
  std::vector<TensorRanges> totals() const;

 private:
  comm::Engine& engine_;
  const comm::BucketPlan& plan_;
  Tensor table_;                 ///< Segments, whose offsets count from the start of their tensor.
  std::vector<Range> segments_;  ///< Each tensor's range of segments.
  Tensor counts_;
};

}  // namespace ringfuse::optim
