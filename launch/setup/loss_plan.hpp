#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/core/reduction_hook.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// How ranks and micro-batches that each have some of the samples get the loss of the whole batch.
struct LossPlan {
  enum class Method : std::uint8_t {
    mean,        ///< The mean of their own losses, weighted by their samples.
    sum,         ///< The sum of their own losses.
    all_reduce,  ///< The loss is a function of sums and means over the samples, which they all-reduce.
    all_gather,  ///< They gather all outputs and labels. It is right for any loss, but does not scale.
  };

  /// One of the reductions that a call of the loss makes.
  struct Reduction {
    ReductionHook::Kind kind = ReductionHook::Kind::other;
    bool is_over_samples = false;
    Shape shape;  ///< Of its result, for one sample.
  };

  Method method = Method::mean;
  std::vector<Reduction> reductions{};
  Shape output{};  ///< The model's output for one sample; empty if the loss cannot take parts of it.
  bool masks_missing_targets = true;

  bool communicates() const { return method > Method::sum; }

  /// For the log.
  std::string_view describe() const;
};

/// The shapes of a batch of one sample.
struct LossInputs {
  Shape output;
  Shape labels;
  std::int64_t classes = 0;  ///< 0 if the labels are fp32 targets.
};

/// Tries the loss on a few made-up samples, and chooses the cheapest method that gives the whole batch's answer.
LossPlan plan_loss(Device& device, const models::Loss& loss, const LossInputs& inputs);

/// Whether the loss and its gradient stay finite when a target is NaN.
bool masks_missing_targets(Device& device, const models::Loss& loss, const LossInputs& inputs);

}  // namespace ringfuse::launch
