#pragma once

#include <ringfuse/core/autograd.hpp>

// Logits are [..., classes], and labels int32 with one value for each row of logits. All arithmetic is fp32.

namespace ringfuse::ops {

/// The mean softmax cross-entropy over the rows, as a scalar; 0 for no rows. `smoothing` is the share of each target
/// that is spread evenly over all classes.
Variable cross_entropy(const Variable& logits, const Tensor& labels, float smoothing = 0);

/// cross_entropy(linear(input, weight), labels, smoothing), for many classes. The logits turn into their gradient as
/// the loss reads them, which halves their memory, and a GPU pads them for its tensor cores.
Variable linear_cross_entropy(const Variable& input, const Variable& weight, const Tensor& labels, float smoothing = 0);

/// Of all values, as a scalar; 0 for none. For a loss of one's own.
Variable mean(const Variable& values);

/// The mean over all values, as a scalar; 0 for none. The targets are as many as the values, in any floating type.
Variable mean_squared_error(const Variable& values, const Tensor& targets);

/// Internal, with `score_rows`. One value for each row.
struct RowScores {
  Tensor losses;
  Tensor log_sums;
  Tensor hits;  ///< 1 where the largest logit is the label's, else 0.
};

RowScores score_rows(const Tensor& logits, const Tensor& labels, float smoothing = 0);

}  // namespace ringfuse::ops
