#pragma once

#include <span>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/core/kernels/update.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

/// All parameters in flat buffers laid out as the engine's gradients are, so that one kernel updates them all.
class FlatParameters {
 public:
  /// Moves the parameters, which are in the plan's order, into the buffers. Unless `compute_type` is fp32, each also
  /// gets a copy in that type.
  FlatParameters(std::span<const NamedParameter> parameters, const comm::BucketPlan& plan, Tensor gradients,
                 DType compute_type);

  /// The fp32 master weights. Call `refresh_half_weights` after writing to them.
  const Tensor& weights() const { return weights_; }
  void refresh_half_weights() const;

  /// Makes the fp32 weights equal to their 16-bit copies, if there are any.
  void round_weights() const;

  /// The buffers, as the update kernels take them.
  kernels::UpdateTarget target(const kernels::StepState* state) const;

  FlatLayout layout() const { return {tensors_, segments_.shape()[0]}; }

 private:
  Tensor gradients_;
  Tensor weights_;
  Tensor half_weights_;
  Tensor segments_;
  std::int64_t tensors_;
};

}  // namespace ringfuse::optim
