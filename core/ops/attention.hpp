#pragma once

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// Scaled dot-product attention of each token to itself and those before it. `qkv` is [batch, length, 3 * width], with
/// the queries, the keys and the values side by side; the result is [batch, length, width]. Dropout applies to the
/// attention weights.
Variable causal_attention(const Variable& qkv, std::int64_t heads, const Dropout& dropout = {});

}  // namespace ringfuse::ops
