#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {
namespace {

/// An elementwise op. The formula `Gradient` takes the result's gradient and the input.
template <class Formula, class Gradient>
Variable unary_op(const Variable& x, DType type) {
  const Tensor y = Tensor::empty(x.value().device(), x.shape(), type);
  y.stream().launch(kernels::Unary<Formula>{x.value().operand(), y.operand(), y.size()});
  return Variable::result(y, {x}, [in = x.value()](Backward& pass) {
    in.stream().launch(
        kernels::Binary<Gradient>{pass.upstream().operand(), in.operand(), pass.gradient_for(0).operand(), in.size()});
  });
}

void check_same_shape(const char* op, const Variable& x, const Variable& y) {
  if (x.shape() == y.shape()) return;
  throw Error(fmt::format("{}: the shapes {} and {} differ", op, to_string(x.shape()), to_string(y.shape())));
}

}  // namespace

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

Variable gelu(const Variable& x) {
  return unary_op<kernels::Gelu, kernels::GeluGradient>(x, Autocast::type_for(Op::gelu, {x.type()}));
}

Variable tanh(const Variable& x) { return unary_op<kernels::Tanh, kernels::TanhGradient>(x, x.type()); }
Variable sigmoid(const Variable& x) { return unary_op<kernels::Sigmoid, kernels::SigmoidGradient>(x, x.type()); }
Variable abs(const Variable& x) { return unary_op<kernels::Abs, kernels::AbsGradient>(x, x.type()); }
Variable exp(const Variable& x) { return unary_op<kernels::Exp, kernels::ExpGradient>(x, DType::fp32); }
Variable log(const Variable& x) { return unary_op<kernels::Log, kernels::LogGradient>(x, DType::fp32); }

Variable dropout(const Variable& x, const Dropout& dropout) {
  if (!(dropout.rate >= 0 && dropout.rate < 1))
    throw Error(fmt::format("dropout: the rate is {}, but must be from 0 to below 1", dropout.rate));
  const std::int64_t count = x.value().size();
  if (dropout.rate == 0 || count == 0) return x;
  const std::int64_t per_sample = x.shape().empty() ? 1 : count / x.shape()[0];
  const kernels::DropoutMask mask{dropout.rate, dropout.random, dropout.first_sample * per_sample};
  const Tensor y = Tensor::empty(x.value().device(), x.shape(), Autocast::type_for(Op::dropout, {x.type()}));
  y.stream().launch(kernels::Dropout{x.value().operand(), y.operand(), count, mask});
  return Variable::result(y, {x}, [=](Backward& pass) {
    const Tensor& dy = pass.upstream();
    dy.stream().launch(kernels::Dropout{dy.operand(), pass.gradient_for(0).operand(), count, mask});
  });
}

Variable add(const Variable& x, const Variable& y) {
  check_same_shape("add", x, y);
  const Tensor sum = Tensor::empty(x.value().device(), x.shape(), Autocast::type_for(Op::add, {x.type(), y.type()}));
  sum.stream().launch(
      kernels::Binary<kernels::AddScaled>{x.value().operand(), y.value().operand(), sum.operand(), sum.size()});
  return Variable::result(sum, {x, y}, [](Backward& pass) {
    pass.pass_on(0, pass.upstream());
    pass.pass_on(1, pass.upstream());
  });
}

Variable subtract(const Variable& x, const Variable& y) {
  check_same_shape("subtract", x, y);
  return add(x, scale(y, -1));
}

Variable multiply(const Variable& x, const Variable& y) {
  check_same_shape("multiply", x, y);
  const auto write_product = [](const Tensor& first, const Tensor& second, const Tensor& out) {
    out.stream().launch(
        kernels::Binary<kernels::Product>{first.operand(), second.operand(), out.operand(), out.size()});
  };
  const Tensor product = Tensor::empty(x.value().device(), x.shape(), x.type() == y.type() ? x.type() : DType::fp32);
  write_product(x.value(), y.value(), product);
  return Variable::result(product, {x, y}, [=, first = x.value(), second = y.value()](Backward& pass) {
    if (pass.needs_gradient(0)) write_product(pass.upstream(), second, pass.gradient_for(0));
    if (pass.needs_gradient(1)) write_product(pass.upstream(), first, pass.gradient_for(1));
  });
}

Variable scale(const Variable& x, float factor) {
  const auto write_scaled = [factor](const Tensor& in, const Tensor& out) {
    out.stream().launch(kernels::Unary<kernels::Multiply>{in.operand(), out.operand(), out.size(), {factor}});
  };
  const Tensor y = Tensor::empty(x.value().device(), x.shape(), x.type());
  write_scaled(x.value(), y);
  return Variable::result(y, {x}, [=](Backward& pass) { write_scaled(pass.upstream(), pass.gradient_for(0)); });
}

Variable reshape(const Variable& x, const Shape& shape) {
  return Variable::result(x.value().reshape(shape), {x}, [](Backward& pass) { pass.pass_on(0, pass.upstream()); });
}

}  // namespace ringfuse::ops
