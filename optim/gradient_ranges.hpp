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

struct TensorRanges {
  std::string name;
  std::array<std::int64_t, kernels::magnitude_count> counts{};  ///< By Magnitude, over all steps and ranks.

  double share_of(kernels::Magnitude magnitude) const;
};

/// Counts where gradient values lie in fp16's range. It looks at a rank's own scaled fp32 gradient: once the wire has
/// rounded that, what was lost can no longer be told from zero.
class GradientRanges {
 public:
  /// The target's buffers and the plan outlive it.
  GradientRanges(comm::Engine& engine, const comm::BucketPlan& plan, const kernels::UpdateTarget& target);

  void count(std::size_t tensor) const;

  /// Makes these the counts of this rank, in the plan's order.
  void start_from(std::span<const TensorRanges> earlier) const;

  /// Collective. In the plan's order.
  std::vector<TensorRanges> totals() const;

 private:
  comm::Engine& engine_;
  const comm::BucketPlan& plan_;
  kernels::UpdateTarget target_;
  std::vector<Range> segments_;  ///< Of each tensor.
  Tensor counts_;
};

}  // namespace ringfuse::optim
