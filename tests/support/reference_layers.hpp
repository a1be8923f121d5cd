#pragma once

#include "support/reference.hpp"

// More ops by their definitions, in fp64. Only the forward passes are written out; the gradients follow from the chain
// rule, one scalar at a time. Channels are the last dimension.

namespace ringfuse::testing::reference {

/// A linear layer whose weight is [inputs, outputs].
Result project(const Array& x, const Array& weight, const Array& bias);

Result gelu(const Array& x);

/// Of [batch, channels, height, width].
Result mean_pool2d(const Array& x);

Result smoothed_cross_entropy(const Array& logits, const std::vector<std::int32_t>& labels, double smoothing);

/// x, weight and bias.
Result layer_norm(const std::vector<Array>& inputs);

/// x, weight, bias and optionally a residual. With `running`, a mean and a variance, it takes those.
Result batch_norm(const std::vector<Array>& inputs, const std::vector<Array>& running = {});

/// The table, and optionally the positions. `ids` has `length` tokens for each sequence.
Result embedding(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids, std::int64_t length);

/// `kept` [batch, heads, length, length] is optional, and multiplies the attention weights.
Result attention(const Array& qkv, std::int64_t heads, std::int64_t key_heads, bool is_causal, const Array& kept = {});

/// x, the input and the hidden weight, and the two biases. With `ids`, the first is a table that x is looked up in.
Result lstm(const std::vector<Array>& inputs, const std::vector<std::int32_t>& ids = {}, std::int64_t length = 0);

}  // namespace ringfuse::testing::reference
