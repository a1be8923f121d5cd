#pragma once

#include <cmath>
#include <cstdint>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// The kernels that generate text. They have no gradients. Activations are fp32; weights and the key-value cache, whose
// reading bounds the speed, have any floating type.

namespace ringfuse::kernels {

/// out[rows, outputs] = in[rows, inputs] times the weight, plus bias[outputs]. For several rows, a GPU rounds `in` to
/// the weight's type.
struct InferenceLinear {
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  const float* in = nullptr;
  Operand weight;
  bool is_outputs_first = true;  ///< The weight is [outputs, inputs], not [inputs, outputs].
  const float* bias = nullptr;   ///< Optional.
  float* out = nullptr;
};

/// One layer's keys and values: [2, key_heads, capacity, head_size], so that a head's are read as one stream.
struct CacheLayout {
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;  ///< Each key head serves `heads / key_heads` neighbouring query heads.
  std::int64_t head_size = 0;
  std::int64_t capacity = 0;

  RINGFUSE_FORMULA std::int64_t width() const { return heads * head_size; }
  RINGFUSE_FORMULA std::int64_t qkv_width() const { return (heads + 2 * key_heads) * head_size; }
  RINGFUSE_FORMULA float scale() const { return 1 / std::sqrt(static_cast<float>(head_size)); }

  // Where the keys and the values of a query head start.
  RINGFUSE_FORMULA std::int64_t keys_of(std::int64_t head) const {
    return head / (heads / key_heads) * capacity * head_size;
  }
  RINGFUSE_FORMULA std::int64_t values_of(std::int64_t head) const {
    return keys_of(head) + key_heads * capacity * head_size;
  }
};

/// Copies the keys and values of `qkv` [tokens, qkv_width] into the cache, from position `first` on.
struct CacheAppend {
  CacheLayout layout;
  Operand cache;
  const float* qkv = nullptr;
  std::int64_t first = 0;
  std::int64_t tokens = 0;
};

/// The attention of one token to the cache's first `length` positions. `queries` and `out` are [heads, head_size].
struct CachedAttention {
  CacheLayout layout;
  Operand cache;
  std::int64_t length = 0;
  const float* queries = nullptr;
  float* out = nullptr;
};

using InferenceKernels = List<InferenceLinear, CacheAppend, CachedAttention>;

}  // namespace ringfuse::kernels
