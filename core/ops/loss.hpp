#pragma once

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/ops/reduce.hpp>

// Loss functions. Logits are [..., classes], and labels are int32, one for each row of logits. All arithmetic is fp32.

namespace ringfuse::ops {

/// The mean softmax cross-entropy over the rows, as a scalar; 0 for no rows. `smoothing` is the share of each target
/// that is spread evenly over all classes.
Variable cross_entropy(const Variable& logits, const Tensor& labels, float smoothing = 0);

/// cross_entropy(linear(input, weight), labels, smoothing), fused for many classes. It overwrites the logits with their
/// gradient, which halves their memory, and a GPU pads them for its tensor cores.
Variable linear_cross_entropy(const Variable& input, const Variable& weight, const Tensor& labels, float smoothing = 0);

/// The cross-entropy of each row, in the shape of the logits without their last dimension: PyTorch's
/// reduction='none'. A row whose label is `ignore_index` gives 0, and one with another label out of range gives NaN.
Variable cross_entropy_per_sample(const Variable& logits, const Tensor& labels, float smoothing = 0,
                                  std::int32_t ignore_index = -100);

enum class Reduction : std::uint8_t { none, mean, sum };

/// The cross-entropy of sigmoid(logits) and targets from 0 to 1, which have the same shape. It never overflows.
Variable binary_cross_entropy_with_logits(const Variable& logits, const Variable& targets,
                                          Reduction reduction = Reduction::mean);

/// The mean squared error, as a scalar; 0 if there are no values. There must be one target for each value, in any
/// floating type.
Variable mean_squared_error(const Variable& values, const Tensor& targets);

/// Internal, as is `cross_entropy_per_row`. Each tensor has one value for each row of logits.
struct RowLosses {
  Tensor losses;
  Tensor log_sums;
  Tensor hits;  ///< 1 where the largest logit is the label's, else 0.
};

RowLosses cross_entropy_per_row(const Tensor& logits, const Tensor& labels, float smoothing = 0);

}  // namespace ringfuse::ops
