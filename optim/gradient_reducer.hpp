#pragma once

#include <cstddef>
#include <optional>

#include <ringfuse/core/parameter.hpp>
#include <ringfuse/optim/gradient_ranges.hpp>
#include <ringfuse/optim/parameter_store.hpp>
#include <ringfuse/optim/step_report.hpp>

namespace ringfuse::optim {

/// Runs backward on each loss with the weight of its samples, so that the store's average over the ranks is the mean
/// over all samples. The step's loss and flags are averaged with the gradients.
class GradientReducer {
 public:
  static constexpr std::int64_t scalar_count = 1 + step_flag_count;  ///< The loss, then a value for each StepFlag.

  /// Both must outlive it.
  GradientReducer(comm::Engine& engine, ParameterStore& store);
  ~GradientReducer();

  /// Runs backward on `loss * loss_scale`, for a micro-batch that is not the step's last. `share` is the fraction of
  /// the step's samples, over all ranks, that the loss is the mean of.
  void accumulate(const Variable& loss, double share, const Tensor& loss_scale);

  /// Like `accumulate`, for the step's last micro-batch: buckets are reduced in order as they fill, and
  /// the last one in `finish_step`.
  void backward(const Variable& loss, double share, const Tensor& loss_scale);

  void set_flag(StepFlag flag);

  /// Collective. Reduces what is left, and makes later work on the compute stream wait for the averages.
  void finish_step();

  /// Zeroes the loss and the flags for the next step.
  void reset_scalars() { store_.scalars().zero(); }

  /// Starts counting each gradient's values by magnitude, just before it is reduced.
  void enable_ranges();
  const std::optional<GradientRanges>& ranges() const { return ranges_; }

 private:
  void run_backward(const Variable& loss, double share, const Tensor& loss_scale);

  comm::Engine& engine_;
  ParameterStore& store_;
  std::optional<GradientRanges> ranges_;
  Tensor one_;
  bool is_reducing_ = false;  ///< From `backward` until `finish_step`.
};

}  // namespace ringfuse::optim
