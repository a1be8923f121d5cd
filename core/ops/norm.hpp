#pragma once

#include <functional>

#include <ringfuse/core/ops/elementwise.hpp>

// Layer norm and batch norm. Both work on x[..., channels], with a weight and a bias of [channels]. Statistics are fp32
// or better, whatever the type of x, and epsilon is 1e-5.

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
  Tensor running_mean;  ///< fp32 [channels], as is the variance.
  Tensor running_variance;

  /// If set, it uses the batch's statistics and updates the running ones with a momentum of 0.1. If not, it uses the
  /// running ones.
  bool training = true;

  /// Optional: takes the statistics over all ranks, as SyncBatchNorm does. A rank with no samples must still run
  /// forward and backward.
  SumOverRanks sum_over_ranks{};

  Variable residual{};  ///< Optional; added before the activation.
  Activation activation = Activation::none;
};

/// Normalises each channel over all other dimensions.
Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options);

/// Internal, as is the rest of this header. A batch norm that the one op reading it applies on the fly, so that its
/// result is never stored. `values` holds the input's values, and receives the result's gradient.
struct DeferredBatchNorm {
  Variable values;
  Tensor stats{};  ///< [3, channels]. Without it, `values` is the result itself.
  Tensor bias{};
};

/// The options must have no residual and no activation.
DeferredBatchNorm defer_batch_norm(const Variable& x, const Variable& weight, const Variable& bias,
                                   const BatchNormOptions& options);

/// Batch norm with a deferred batch norm as its residual, in place of the one in the options.
Variable batch_norm(const Variable& x, const Variable& weight, const Variable& bias, const BatchNormOptions& options,
                    const DeferredBatchNorm& residual);

}  // namespace ringfuse::ops
