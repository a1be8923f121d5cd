#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>
#include <ringfuse/core/ops/inference.hpp>

namespace ringfuse::ops::inference {
namespace {

bool has_fp32_rows(const Tensor& x, std::int64_t columns) {
  return x.type() == DType::fp32 && x.shape().size() == 2 && x.shape()[1] == columns;
}

Tensor multiply_by_weight(const Tensor& x, const Tensor& weight, const Tensor& bias, bool is_outputs_first) {
  const std::int64_t inputs = weight.shape().at(is_outputs_first ? 1 : 0);
  const std::int64_t outputs = weight.shape().at(is_outputs_first ? 0 : 1);
  if (!has_fp32_rows(x, inputs) || (bias && (bias.type() != DType::fp32 || bias.size() != outputs))) {
    throw Error(fmt::format("linear: got {} {} and a bias of {} {}, but needs fp32 [tokens, {}] and fp32 [{}]",
                            name_of(x.type()), to_string(x.shape()), name_of(bias.type()), to_string(bias.shape()),
                            inputs, outputs));
  }
  if (!is_floating(weight.type()))
    throw Error(fmt::format("linear: got a weight of {}, but needs fp32, fp16 or bf16", name_of(weight.type())));
  Tensor y = Tensor::empty(x.device(), {x.shape()[0], outputs});
  y.stream().launch(kernels::InferenceLinear{x.shape()[0], inputs, outputs, x.data<float>(), weight.operand(),
                                             is_outputs_first, bias.data<float>(), y.data<float>()});
  return y;
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return multiply_by_weight(x, weight, bias, /*is_outputs_first=*/true);
}

Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return multiply_by_weight(x, weight, bias, /*is_outputs_first=*/false);
}

KeyValueCache::KeyValueCache(Device& device, const kernels::CacheLayout& layout, DType type)
    : layout_(layout), cache_(Tensor::empty(device, {2, layout.key_heads, layout.capacity, layout.head_size}, type)) {}

Tensor KeyValueCache::attend(const Tensor& qkv) {
  const std::int64_t tokens = qkv.shape().at(0);
  if (tokens == 1) return attend_last(qkv);
  if (length_ > 0) throw Error("attention: after the prompt, a key-value cache takes one token at a time");
  append(qkv);
  const Variable sequence(qkv.reshape({1, tokens, layout_.qkv_width()}));
  return attention(sequence, {layout_.heads, layout_.key_heads, /*is_causal=*/true})
      .value()
      .reshape({tokens, layout_.width()});
}

Tensor KeyValueCache::attend_last(const Tensor& qkv) {
  append(qkv);
  Tensor y = Tensor::empty(qkv.device(), {1, layout_.width()});
  y.stream().launch(
      kernels::CachedAttention{layout_, cache_.operand(), length_, last_row(qkv).data<float>(), y.data<float>()});
  return y;
}

void KeyValueCache::append(const Tensor& qkv) {
  const std::int64_t room = layout_.capacity - length_;
  if (!has_fp32_rows(qkv, layout_.qkv_width()) || qkv.shape()[0] > room) {
    throw Error(fmt::format("attention: got {} {}, but the key-value cache needs fp32 [at most {}, {}]",
                            name_of(qkv.type()), to_string(qkv.shape()), room, layout_.qkv_width()));
  }
  qkv.stream().launch(kernels::CacheAppend{layout_, cache_.operand(), qkv.data<float>(), length_, qkv.shape()[0]});
  length_ += qkv.shape()[0];
}

}  // namespace ringfuse::ops::inference
