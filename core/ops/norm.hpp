#pragma once

#include <functional>

#include <ringfuse/core/ops/elementwise.hpp>

// The norms work on x[..., channels], with a weight and a bias of [channels]. Statistics are fp32 or better, whatever
// the type of x. `eps` is added to the variance; batch norm's is 1e-5.

namespace ringfuse::ops {

/// Normalises over the last dimension. The bias may be absent.
Variable layer_norm(const Variable& x, const Variable& weight, const Variable& bias, float eps = 1e-5F);

/// x / sqrt(mean(x^2) + eps) * weight, over the last dimension. The default is PyTorch's for fp32.
Variable rms_norm(const Variable& x, const Variable& weight, float eps = 0x1p-23F);

struct SumAndNorm {
  Variable sum;
  Variable norm;
};

/// add(x, branch) and the norm of that, in one pass: a residual connection, and the norm that follows it.
SumAndNorm add_layer_norm(const Variable& x, const Variable& branch, const Variable& weight, const Variable& bias,
                          float eps = 1e-5F);
SumAndNorm add_rms_norm(const Variable& x, const Variable& branch, const Variable& weight, float eps = 0x1p-23F);

struct GroupNormOptions {
  enum class Activation : std::uint8_t { none, relu, silu };

  float eps = 1e-5F;
  Activation activation = Activation::none;  ///< Fused: it costs no pass over memory, and backward keeps only x.
};

/// Normalises each sample of x[batch, ..., channels] in `groups` groups of neighbouring channels. The result has the
/// type of x. The weight and the bias may be absent.
Variable group_norm(const Variable& x, std::int64_t groups, const Variable& weight = {}, const Variable& bias = {},
                    const GroupNormOptions& options = {});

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
