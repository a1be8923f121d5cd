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
  float given_scale = 0;  ///< Positive, or 0 for the usual one.

  RINGFUSE_FORMULA std::int64_t width() const { return heads * head_size; }
  RINGFUSE_FORMULA std::int64_t key_width() const { return key_heads * head_size; }
  RINGFUSE_FORMULA std::int64_t qkv_width() const { return width() + 2 * key_width(); }
  RINGFUSE_FORMULA std::int64_t heads_per_key() const { return heads / key_heads; }
  RINGFUSE_FORMULA std::int64_t keys_seen_by(std::int64_t query) const { return is_causal ? query + 1 : length; }
  RINGFUSE_FORMULA float scale() const {
    return given_scale > 0 ? given_scale : 1 / std::sqrt(static_cast<float>(head_size));
  }
};

/// Reads all that `forward` read and wrote. `upstream` has the type of `qkv`.
struct AttentionGradient {
  Attention forward;
  Operand upstream;
  Operand qkv_gradient;
};

/// Writes the tables [length, pairs] of a rotary embedding. The angles are fp64: at position 100,000, fp32 would be off
/// by up to 0.004.
struct RotaryAngles {
  std::int64_t first_position = 0;
  std::int64_t length = 0;
  std::int64_t pairs = 0;
  const float* inverse_frequencies = nullptr;
  float scale = 1;
  float* cosines = nullptr;
  float* sines = nullptr;

  RINGFUSE_FORMULA void write(std::int64_t index) const {
    const std::int64_t position = first_position + index / pairs;
    const double angle = static_cast<double>(position) * inverse_frequencies[index % pairs];
    cosines[index] = static_cast<float>(std::cos(angle) * scale);
    sines[index] = static_cast<float>(std::sin(angle) * scale);
  }
};

/// Rotates the first `heads` heads of each row, and copies the rest. Row r takes row r % length of the tables, and
/// value i of a head pairs with value i + pairs. `out` must not be `in`.
struct Rotary {
  Operand in;
  Operand out;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t length = 0;
  std::int64_t heads = 0;
  std::int64_t pairs = 0;
  const float* cosines = nullptr;
  const float* sines = nullptr;
  float direction = 1;  ///< -1 rotates back, which gives the gradient.

  RINGFUSE_FORMULA std::int64_t rotated_columns() const { return 2 * heads * pairs; }

  RINGFUSE_FORMULA float rotate(float x, float partner, bool is_first_half, float cosine, float sine) const {
    return x * cosine + partner * (sine * (is_first_half ? -direction : direction));
  }
};

using AttentionKernels = List<Attention, AttentionGradient, RotaryAngles, Rotary>;

}  // namespace ringfuse::kernels
