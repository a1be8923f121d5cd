#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output) {
  if (!output) return upstream;
  Tensor gradient = Tensor::empty(output.device(), output.shape(), output.type());
  output.stream().launch(
      kernels::Binary<kernels::ReluGradient>{upstream.operand(), output.operand(), gradient.operand(), output.size()});
  return gradient;
}

Variable relu(const Variable& x) {
  const Tensor y = Tensor::empty(x.value().device(), x.shape(), Autocast::type_for(Op::relu, {x.type()}));
  y.stream().launch(kernels::Unary<kernels::Relu>{x.value().operand(), y.operand(), y.size()});
  return Variable::result(y, {x}, [y](Backward& pass) { pass.pass_on(0, gradient_before_relu(pass.upstream(), y)); });
}

Variable add(const Variable& x, const Variable& y) {
  if (x.shape() != y.shape()) {
    throw Error(fmt::format("add: the shapes {} and {} differ", to_string(x.shape()), to_string(y.shape())));
  }
  const Tensor sum = Tensor::empty(x.value().device(), x.shape(), Autocast::type_for(Op::add, {x.type(), y.type()}));
  sum.stream().launch(
      kernels::Binary<kernels::AddScaled>{x.value().operand(), y.value().operand(), sum.operand(), sum.size()});
  return Variable::result(sum, {x, y}, [](Backward& pass) {
    pass.pass_on(0, pass.upstream());
    pass.pass_on(1, pass.upstream());
  });
}

}  // namespace ringfuse::ops
