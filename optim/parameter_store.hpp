#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/optim/square_sums.hpp>

namespace ringfuse::optim {

/// The part of a tensor that this rank updates.
struct OwnPart {
  Range elements;           ///< Of the tensor.
  std::int64_t offset = 0;  ///< In the flat buffers.

  Tensor in(const Tensor& flat) const { return flat.view(offset, {elements.size}); }
};

/// A buffer of weights that should have the same bits on all ranks, and where each tensor lies in it.
struct Replica {
  Tensor values;
  std::vector<std::pair<std::string, Range>> tensors;
};

/// Where the weights and gradients live, and how they pass between the ranks: ReplicatedParameters as in DDP, or
/// ShardedParameters as in ZeRO. It gives the update flat buffers of the parts that this rank owns.
class ParameterStore {
 public:
  virtual ~ParameterStore() = default;

  /// The trained parameters, in the plan's order.
  virtual const std::vector<NamedParameter>& parameters() const = 0;
  virtual const comm::BucketPlan& plan() const = 0;

  /// The fp32 master weights of the trained parameters.
  virtual Tensor weights() const = 0;
  virtual OwnPart own_part(std::size_t tensor) const = 0;
  virtual FlatLayout layout() = 0;
  virtual std::vector<Replica> replicas() const = 0;

  /// The buffers, as the update kernels take them.
  virtual kernels::UpdateTarget target(const kernels::StepState* state) const = 0;

  /// Values such as the loss, which are averaged with each step's gradients.
  virtual const Tensor& scalars() const = 0;

  /// Runs backward. In the step's last micro-batch, at the latest, buckets are reduced as they fill.
  virtual void backward(const Variable& loss, const Tensor& seed, bool is_last) = 0;

  /// Collective. Reduces what is left, and makes later work on the compute stream wait for the averages.
  virtual void finish_gradients() = 0;

  /// Collective. Call it after the master weights have changed. `rounds` first rounds them to the compute type.
  virtual void publish_weights(bool rounds) = 0;

  /// Makes later work on the compute stream wait for all transfers.
  virtual void wait_for_transfers() {}

  /// Optional. It sees each gradient of this rank just before its reduction.
  std::function<void(std::size_t tensor, const Tensor& gradient)> before_reduction;
};

}  // namespace ringfuse::optim
