#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/dropout.hpp>
#include <ringfuse/core/kernels/list.hpp>

// Self-attention as one kernel, so that a back end is free to fuse it. No [length, length] matrix outlives it.

namespace ringfuse::kernels {

/// `qkv` is [batch, length, heads + 2 * key_heads, head_size]: queries, keys and values. `out` is [batch, length,
/// heads, head_size]. Softmax is in fp32. The mask is indexed as [batch, heads, length, length].
struct Attention {
  std::int64_t batch = 0;
  std::int64_t length = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;  ///< Each key head serves `heads_per_key()` neighbouring query heads.
  std::int64_t head_size = 0;
  bool is_causal = true;
  Operand qkv;
  Operand out;
  float* log_sums = nullptr;  ///< [batch, heads, length]: log(sum(exp(scores))), for the gradient.
  DropoutMask mask{};

  RINGFUSE_FORMULA std::int64_t width() const { return heads * head_size; }
  RINGFUSE_FORMULA std::int64_t key_width() const { return key_heads * head_size; }
  RINGFUSE_FORMULA std::int64_t qkv_width() const { return width() + 2 * key_width(); }
  RINGFUSE_FORMULA std::int64_t heads_per_key() const { return heads / key_heads; }
  RINGFUSE_FORMULA std::int64_t keys_seen_by(std::int64_t query) const { return is_causal ? query + 1 : length; }
  RINGFUSE_FORMULA float scale() const { return 1 / std::sqrt(static_cast<float>(head_size)); }
};

/// Reads all that `forward` read and wrote.
struct AttentionGradient {
  Attention forward;
  Operand upstream;
  Operand qkv_gradient;
};

using AttentionKernels = List<Attention, AttentionGradient>;

}  // namespace ringfuse::kernels
