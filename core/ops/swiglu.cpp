#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/linear.hpp>
#include <ringfuse/core/ops/norm_common.hpp>

namespace ringfuse::ops {
namespace {

DType swiglu_type(DType gate, DType up) { return gate == up && is_floating(gate) ? gate : DType::fp32; }

}  // namespace

Variable swiglu(const Variable& gate, const Variable& up) {
  if (gate.shape() != up.shape())
    throw Error(fmt::format("swiglu: the shapes {} and {} differ", to_string(gate.shape()), to_string(up.shape())));
  const Tensor y = Tensor::empty(gate.device(), gate.shape(), swiglu_type(gate.type(), up.type()));
  kernels::SwiGlu forward{gate.value().operand(), up.value().operand(), y.operand(), 1, y.size(), y.size()};
  y.stream().launch(forward);
  forward.out = {};
  return Variable::result(y, {gate, up}, [forward, saved = std::array{gate.value(), up.value()}](Backward& pass) {
    const Tensor& dy = pass.upstream();
    const Tensor grad_gate = gradient_or_scratch(pass, 0, dy);
    const Tensor grad_up = gradient_or_scratch(pass, 1, dy);
    dy.stream().launch(kernels::SwiGluGradient{forward, dy.operand(), grad_gate.operand(), grad_up.operand()});
  });
}

Variable swiglu(const Variable& gate_and_up) {
  Shape shape = gate_and_up.shape();
  if (shape.empty() || shape.back() % 2 != 0)
    throw Error(fmt::format("swiglu: got {}, but needs [..., 2 * width]", to_string(shape)));
  const std::int64_t width = shape.back() /= 2;
  const Tensor& x = gate_and_up.value();
  const Tensor y = Tensor::empty(x.device(), shape, swiglu_type(x.type(), x.type()));
  const std::int64_t rows = width > 0 ? y.size() / width : 0;
  const auto second_half = [=](const Tensor& both) { return both.operand() + (rows > 0 ? width : 0); };
  kernels::SwiGlu forward{x.operand(), second_half(x), y.operand(), rows, width, 2 * width};
  y.stream().launch(forward);
  forward.out = {};
  return Variable::result(y, {gate_and_up}, [=](Backward& pass) {
    const Tensor dx = pass.gradient_for(0);
    x.stream().launch(kernels::SwiGluGradient{forward, pass.upstream().operand(), dx.operand(), second_half(dx)});
  });
}

}  // namespace ringfuse::ops
