#pragma once

#include <ringfuse/core/kernels/inference.hpp>
#include <ringfuse/core/tensor.hpp>

// Ops that generate text for one sequence, without gradients. Activations are fp32, with a row for each token.

namespace ringfuse::ops::inference {

/// x[tokens, inputs] times the transpose of weight[outputs, inputs], plus the optional fp32 bias. The weight has any
/// floating type.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Like `linear`, but with weight[inputs, outputs].
Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

inline Tensor last_row(const Tensor& x) { return x.rows({x.shape().at(0) - 1, 1}); }

/// One attention layer's keys and values of the tokens so far.
class KeyValueCache {
 public:
  KeyValueCache(Device& device, const kernels::CacheLayout& layout, DType type);

  std::int64_t length() const { return length_; }

  // Both append the keys and values of `qkv` [tokens, (heads + 2 * key_heads) * head_size].

  /// Returns the causal attention of every token. Only the first call may bring more than one.
  Tensor attend(const Tensor& qkv);

  /// Returns the attention of the last token alone.
  Tensor attend_last(const Tensor& qkv);

 private:
  void append(const Tensor& qkv);

  kernels::CacheLayout layout_;
  Tensor cache_;
  std::int64_t length_ = 0;
};

}  // namespace ringfuse::ops::inference
