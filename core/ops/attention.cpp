#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>

namespace ringfuse::ops {

Variable causal_attention(const Variable& qkv, std::int64_t heads, const Dropout& dropout) {
  return attention(qkv, {.heads = heads, .is_causal = true, .dropout = dropout});
}

Variable attention(const Variable& qkv, const AttentionOptions& options) {
  const Shape& shape = qkv.shape();
  const std::int64_t heads = options.heads;
  const std::int64_t key_heads = options.key_heads != 0 ? options.key_heads : heads;
  const Dropout& dropout = options.dropout;
  if (heads > 0 && (key_heads < 1 || heads % key_heads != 0))
    throw Error(fmt::format("attention: {} key heads do not divide {} heads", key_heads, heads));
  if (shape.size() != 3 || heads < 1 || shape[2] < 1 || shape[2] % (heads + 2 * key_heads) != 0) {
    throw Error(fmt::format("attention: got {} and {} heads, but needs [batch, length, {} * head_size]",
                            to_string(shape), heads, key_heads == heads ? "3 * heads" : "(heads + 2 * key_heads)"));
  }
  if (!(dropout.rate >= 0 && dropout.rate < 1))
    throw Error(fmt::format("attention: the dropout rate is {}, but must be from 0 to below 1", dropout.rate));
  if (options.scale && !(*options.scale > 0))
    throw Error(fmt::format("attention: the scale is {}, but must be positive", *options.scale));
  const std::int64_t head_size = shape[2] / (heads + 2 * key_heads);
  const std::int64_t batch = shape[0];
  const std::int64_t length = shape[1];
  const Variable x = qkv.to(Autocast::type_for(Op::attention, {qkv.type()}));
  Device& device = x.value().device();
  const Tensor y = Tensor::empty(device, {batch, length, heads * head_size}, x.type());
  const Tensor log_sums = Tensor::empty(device, {batch, heads, length});
  const kernels::Attention forward{batch,
                                   length,
                                   heads,
                                   key_heads,
                                   head_size,
                                   options.is_causal,
                                   x.value().operand(),
                                   y.operand(),
                                   log_sums.data<float>(),
                                   {dropout.rate, dropout.random, dropout.first_sample * heads * length * length},
                                   options.scale.value_or(0)};
  y.stream().launch(forward);
  return Variable::result(y, {x}, [forward, saved = std::array{x.value(), y, log_sums}](Backward& pass) {
    saved[0].stream().launch(
        kernels::AttentionGradient{forward, pass.upstream().operand(), pass.gradient_for(0).operand()});
  });
}

}  // namespace ringfuse::ops
