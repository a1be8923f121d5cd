#pragma once

#include "support/reference.hpp"

// More ops by their definitions, in fp64. Only the forward passes are written out; the gradients follow from the chain
// rule, one scalar at a time. Channels are the last dimension.

namespace ringfuse::testing::reference {

/// A linear layer whose weight is [inputs, outputs].
Result project(const Array& x, const Array& weight, const Array& bias);

Result gelu(const Array& x);

/// `x` is [batch, channels, height, width].
Result mean_pool2d(const Array& x);

Result smoothed_cross_entropy(const Array& logits, const std::vector<std::int32_t>& labels, double smoothing);

/// The inputs are x, weight and bias.
Result layer_norm(const std::vector<Array>& inputs);

/// The inputs are x, weight, bias and optionally a residual. `running`, a mean and a variance, replaces the batch's.
Result batch_norm(const std::vector<Array>& inputs, const std::vector<Array>& running = {});

/// The inputs are the token table and optionally the position table. `ids` has `length` tokens for each sequence.
Result embedding(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids, std::int64_t length);

/// `kept` is an optional dropout mask [batch, heads, length, length], which multiplies the attention weights.
Result attention(const Array& qkv, std::int64_t heads, std::int64_t key_heads, bool is_causal, const Array& kept = {});

/// The inputs are x, weight_ih, weight_hh and the two biases. With `ids`, the first is an embedding table instead.
Result lstm(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids = {}, std::int64_t length = 0);

}  // namespace ringfuse::testing::reference
