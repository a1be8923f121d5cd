#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/embedding.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/lstm.hpp>

namespace ringfuse::ops {
namespace {

void check_shapes(const Shape& x, const LstmWeights& weights) {
  const Shape& hidden = weights.hidden.shape();
  if (x.size() != 3 || hidden.size() != 2 || hidden[1] < 1 || hidden[0] != 4 * hidden[1] ||
      weights.input.shape() != Shape{hidden[0], x[2]} || weights.input_bias.shape() != Shape{hidden[0]} ||
      weights.hidden_bias.shape() != Shape{hidden[0]}) {
    throw Error(
        fmt::format("lstm: got {}, {} and {}, but needs [batch, length, inputs], [4 * width, inputs], [4 * width, "
                    "width] and two biases of [4 * width]",
                    to_string(x), to_string(weights.input.shape()), to_string(hidden)));
  }
}

/// The product with the input weight runs in the LSTM's type, whatever the policy says of linear layers and embeddings.
AutocastPolicy policy_within(const Variable& x, const LstmWeights& weights) {
  return AutocastPolicy::all_half(Autocast::type_for(Op::lstm, {x.type(), weights.input.type()}));
}

/// No other op may save `projected`, since it is overwritten with the gates, and later with their gradient.
Variable run_recurrence(const Variable& projected, const LstmWeights& weights) {
  const Tensor& gates = projected.value();
  const Variable weight = weights.hidden.to(gates.type());
  const std::int64_t width = weight.shape()[1];
  const Shape shape{gates.shape()[0], gates.shape()[1], width};
  Device& device = gates.device();
  const Tensor cells = Tensor::empty(device, shape, gates.type());
  const Tensor y = Tensor::empty(device, shape, gates.type());
  const Tensor bias = Tensor::empty(device, {4 * width});
  y.stream().launch(kernels::Binary<kernels::AddScaled>{
      weights.input_bias.value().operand(), weights.hidden_bias.value().operand(), bias.operand(), bias.size()});
  kernels::Lstm forward{shape[0],           shape[1],        width,      gates.operand(), weight.value().operand(),
                        bias.data<float>(), cells.operand(), y.operand()};
  y.stream().launch(forward);
  forward.bias = nullptr;  // It does not live until backward.

  const auto backward = [forward, gates, y, cells, saved = weight.save()](Backward& pass) {
    const Tensor hidden_weight = saved.get();
    kernels::Lstm kernel = forward;
    kernel.weight = hidden_weight.operand();
    const std::int64_t rows = forward.batch * forward.length;
    const std::int64_t columns = 4 * forward.width;
    const Tensor before = Tensor::empty(y.device(), y.shape(), y.type());
    y.stream().launch(kernels::LstmGradient{kernel, pass.upstream().operand(), before.operand()});
    pass.pass_on(0, gates);
    if (pass.needs_gradient(1)) {
      y.stream().launch(kernels::Gemm{gates.operand(), before.operand(), pass.gradient_for(1).operand(), columns,
                                      forward.width, rows, /*transpose_a=*/true});
    }
    if (!pass.needs_gradient(2) && !pass.needs_gradient(3)) return;
    const Tensor grad_bias = Tensor::empty(y.device(), {columns});
    y.stream().launch(kernels::ColumnSum{gates.operand(), grad_bias.operand(), rows, columns});
    pass.pass_on(2, grad_bias);
    pass.pass_on(3, grad_bias);
  };
  return Variable::result(y, {projected, weight, weights.input_bias, weights.hidden_bias}, backward);
}

}  // namespace

Variable lstm(const Variable& x, const LstmWeights& weights) {
  check_shapes(x.shape(), weights);
  const Autocast within(policy_within(x, weights));
  return run_recurrence(linear(x, weights.input), weights);
}

Variable lstm(const Tensor& ids, const Variable& table, const LstmWeights& weights) {
  if (table.shape().size() != 2 || ids.size() <= table.shape()[0]) return lstm(embedding(ids, table), weights);
  check_shapes({1, 1, table.shape()[1]}, weights);
  const Autocast within(policy_within(table, weights));
  return run_recurrence(embedding(ids, linear(table, weights.input)), weights);
}

}  // namespace ringfuse::ops
