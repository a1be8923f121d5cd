#pragma once

#include <functional>

#include <ringfuse/core/ops/elementwise.hpp>

// Both work on x[..., channels], with a weight and a bias of [channels]. Statistics are fp32 or better, whatever the
// type of x, and epsilon is 1e-5.

namespace ringfuse::ops {

/// Normalises over the last dimension.
Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias);

struct SumAndNorm {
  Variable sum;
  Variable norm;
};

/// add(x, branch) and the layer norm of that, in one pass: a residual connection, and the norm that follows it.
SumAndNorm add_layer_norm(const Variable& x, const Variable& branch, const Variable& weight, const Variable& bias);

/// Replaces an fp64 tensor with its sum over all ranks. Every rank makes the same calls, in one order.
using SumOverRanks = std::function<void(const Tensor& sums)>;

struct BatchNormOptions {
  Tensor running_mean;  ///< fp32 [channels], as the next.
  Tensor running_variance;

  /// Takes the batch's statistics, and moves the running ones a tenth of the way there. Else it takes the running ones.
  bool training = true;

  /// Optional: makes the batch that of all ranks. One with no samples must still run forward and backward.
  SumOverRanks sum_over_ranks{};

  Variable residual{};  ///< Optional; added in front of the activation.
  Activation activation = Activation::none;
};

/// Normalises each channel over all other dimensions.
Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options);

/// Internal, as the rest. A batch norm that leaves its last pass to the one op that reads it, so that its result is
/// never in memory. `values` holds the input's values, and takes the result's gradient.
struct DeferredBatchNorm {
  Variable values;
  Tensor figures{};  ///< [3, channels]. If there are none, `values` is the result itself.
  Tensor bias{};
};

/// The options have no residual and no activation.
DeferredBatchNorm defer_batch_norm(const Variable& x, const Variable& weight, const Variable& bias,
                                   const BatchNormOptions& options);

/// With this in place of the options' residual.
Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options,
                    const DeferredBatchNorm& residual);

}  // namespace ringfuse::ops
