#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <ringfuse/comm/buckets/gradient_exchange.hpp>
#include <ringfuse/core/parameter.hpp>
#include <ringfuse/optim/gradient_ranges.hpp>
#include <ringfuse/optim/step_report.hpp>

namespace ringfuse::optim {

/// Runs backward and averages the gradients over all ranks meanwhile, as DDP's Reducer does: a hook on each parameter
/// marks its gradient ready in a comm::GradientExchange. The step's loss and flags are averaged with them.
class GradientReducer {
 public:
  /// Collective. `parameters` are in forward order; frozen ones are left out. They and the engine must outlive it.
  GradientReducer(comm::Engine& engine, std::vector<NamedParameter> parameters, const comm::BucketOptions& options);
  ~GradientReducer();

  /// The trained parameters, in backward order as in the plan.
  const std::vector<NamedParameter>& parameters() const { return parameters_; }
  const comm::BucketPlan& plan() const { return exchange_.plan(); }

  // After `finish_step`, these three hold averages over the ranks.
  const Tensor& gradients() const { return exchange_.gradients(); }
  const Tensor& scalars() const { return exchange_.scalars(); }  ///< The loss, then a value for each StepFlag.
  const Tensor& usage() const { return exchange_.usage(); }      ///< Zero for a tensor that no rank has a gradient for.

  /// Runs backward on `loss * loss_scale` without communicating, as under DDP's `no_sync`. `share` is the fraction of
  /// the step's samples, over all ranks, that the loss is the mean of.
  void accumulate(const Variable& loss, double share, const Tensor& loss_scale);

  /// Like `accumulate`, for the step's last micro-batch: buckets are reduced in order as they fill, and
  /// the last one in `finish_step`.
  void backward(const Variable& loss, double share, const Tensor& loss_scale);

  void set_flag(StepFlag flag);

  /// Collective. Reduces what is left, and makes later work on the compute stream wait for the averages.
  void finish_step();

  /// Zeroes the loss and the flags for the next step.
  void reset_scalars() { exchange_.scalars().zero(); }

  /// Starts counting each gradient's values by magnitude, just before it is reduced.
  void enable_ranges(const kernels::UpdateTarget& target) { ranges_.emplace(engine_, plan(), target); }
  const std::optional<GradientRanges>& ranges() const { return ranges_; }

 private:
  void run_backward(const Variable& loss, double share, const Tensor& loss_scale);
  void mark_ready(std::size_t tensor);

  comm::Engine& engine_;
  std::vector<NamedParameter> parameters_;
  comm::GradientExchange exchange_;
  std::optional<GradientRanges> ranges_;
  Tensor one_;
  bool is_reducing_ = false;  ///< From `backward` until `finish_step`.
};

}  // namespace ringfuse::optim
