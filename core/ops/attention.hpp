#pragma once

#include <optional>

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
  std::optional<float> scale{};  ///< Positive. The default is 1 / sqrt(head_size).
};

/// Self-attention, causal or not, with optional grouped queries. `qkv` is [batch, length, (heads + 2 * key_heads) *
/// head_size], and the result is [batch, length, heads * head_size].
Variable attention(const Variable& qkv, const AttentionOptions& options);

struct ScaledDotProductOptions {
  /// Optional; broadcasts to [..., queries, keys]. A floating mask is added to the scores. Any other is true, or not
  /// zero, where a query attends to a key.
  Variable attn_mask{};
  Dropout dropout{};
  bool is_causal = false;        ///< Query i attends to keys 0 to i. It applies together with a mask.
  std::optional<float> scale{};  ///< The default is 1 / sqrt(size).
  bool enable_gqa = false;       ///< Lets each head of `key` and `value` serve several neighbouring heads of `query`.
};

/// As F.scaled_dot_product_attention: query[..., heads, queries, size], key[..., heads, keys, size] and value[...,
/// heads, keys, value_size] give [..., heads, queries, value_size]. A query that attends to no key gives zeros.
Variable scaled_dot_product_attention(const Variable& query, const Variable& key, const Variable& value,
                                      const ScaledDotProductOptions& options = {});

/// The cosines and sines of a rotary embedding: fp32 [length, head_size / 2]. All layers of a pass can share them.
struct RotaryTables {
  Tensor cos;
  Tensor sin;
};

/// The tables for these positions, from fp32 `inverse_frequencies` [head_size / 2]. Angles are computed in fp64.
/// `scale` multiplies both tables, as transformers' attention_scaling does.
RotaryTables rotary_tables(const Tensor& inverse_frequencies, Range positions, float scale = 1);

/// Rotates value i of a head together with value i + head_size / 2, as transformers' rotate_half does. `x` is [...,
/// length, width], and its rows start with `heads` heads; the rest of a row is copied. So [batch, heads, length,
/// head_size] takes 1, and the `qkv` of `attention` takes heads + key_heads. The default is all of the row.
Variable rotary_embedding(const Variable& x, const RotaryTables& tables, std::optional<std::int64_t> heads = {});

}  // namespace ringfuse::ops
