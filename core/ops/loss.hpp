#pragma once

#include <ringfuse/core/autograd.hpp>

// Loss functions. Logits are [..., classes], and labels are int32, one for each row of logits. All arithmetic is fp32.

namespace ringfuse::ops {

/// The mean softmax cross-entropy over the rows, as a scalar; 0 for no rows. `smoothing` is the share of each target
/// that is spread evenly over all classes.
Variable cross_entropy(const Variable& logits, const Tensor& labels, float smoothing = 0);

/// cross_entropy(linear(input, weight), labels, smoothing), fused for many classes. It overwrites the logits with their
/// gradient, which halves their memory, and a GPU pads them for its tensor cores.
Variable linear_cross_entropy(const Variable& input, const Variable& weight, const Tensor& labels, float smoothing = 0);

/// The mean of all values, as a scalar; 0 if there are none. Use it to end a custom loss.
Variable mean(const Variable& values);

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
