#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/attention.hpp>

namespace ringfuse::ops {

Variable causal_attention(const Variable& qkv, std::int64_t heads, const Dropout& dropout) {
  const Shape& shape = qkv.shape();
  if (shape.size() != 3 || heads < 1 || shape[2] < 1 || shape[2] % (3 * heads) != 0) {
    throw Error(fmt::format("causal_attention: got {} and {} heads, but needs [batch, length, 3 * heads * head_size]",
                            to_string(shape), heads));
  }
  const std::int64_t batch = shape[0];
  const std::int64_t length = shape[1];
  const Variable x = qkv.to(Autocast::type_for(Op::attention, {qkv.type()}));
  Device& device = x.value().device();
  const Tensor y = Tensor::empty(device, {batch, length, shape[2] / 3}, x.type());
  const Tensor log_sums = Tensor::empty(device, {batch, heads, length});
  const kernels::Attention forward{batch,
                                   length,
                                   heads,
                                   shape[2] / (3 * heads),
                                   x.value().operand(),
                                   y.operand(),
                                   log_sums.data<float>(),
                                   {dropout.rate, dropout.random, dropout.first_sample * heads * length * length}};
  y.stream().launch(forward);
  return Variable::result(y, {x}, [forward, kept = std::array{x.value(), y, log_sums}](Backward& pass) {
    kept[0].stream().launch(
        kernels::AttentionGradient{forward, pass.upstream().operand(), pass.gradient_for(0).operand()});
  });
}

}  // namespace ringfuse::ops
