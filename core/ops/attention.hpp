#pragma once

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// Causal self-attention: scaled dot-product attention of each token to itself and those before it. `qkv` is [batch,
/// length, 3 * width], with the queries, the keys and the values side by side; the result is [batch, length, width].
/// Dropout applies to the attention weights.
Variable causal_attention(const Variable& qkv, std::int64_t heads, const Dropout& dropout = {});

struct AttentionOptions {
  std::int64_t heads = 1;
  std::int64_t key_heads = 0;  ///< For grouped-query attention: a divisor of `heads`. 0 means `heads`.
  bool is_causal = false;
  Dropout dropout{};
};

/// Self-attention, causal or not, with optional grouped queries. `qkv` is [batch, length, (heads + 2 * key_heads) *
/// head_size], and the result is [batch, length, heads * head_size].
Variable attention(const Variable& qkv, const AttentionOptions& options);

}  // namespace ringfuse::ops
