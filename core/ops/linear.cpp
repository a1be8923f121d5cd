#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/linear.hpp>

namespace ringfuse::ops {
namespace {

void check_shapes(const Variable& x, const Variable& weight, const Variable& bias) {
  if (weight.shape().size() != 2 || x.shape().empty() || x.shape().back() != weight.shape()[1] ||
      (bias && bias.shape() != Shape{weight.shape()[0]})) {
    throw Error(fmt::format("linear: got {}, {} and {}, but needs [..., inputs], [outputs, inputs] and [outputs]",
                            to_string(x.shape()), to_string(weight.shape()), to_string(bias.shape())));
  }
}

/// All three have one type.
Variable typed_linear(const Variable& x, const Variable& weight, const Variable& bias, bool relu) {
  const std::int64_t outputs = weight.shape()[0];
  const std::int64_t inputs = weight.shape()[1];
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const std::int64_t rows = element_count(shape);
  shape.push_back(outputs);

  const Tensor y = Tensor::empty(x.value().device(), shape, x.type());
  y.stream().launch(kernels::Gemm{x.value().operand(), weight.value().operand(), y.operand(), rows, outputs, inputs,
                                  /*transpose_a=*/false, /*transpose_b=*/true, bias.value().operand(), relu});

  return Variable::result(
      y, {x, weight, bias}, [=, in = x.value(), w = weight.value(), kept = relu ? y : Tensor()](Backward& pass) {
        const Tensor dy = gradient_before_relu(pass.upstream(), kept);
        if (pass.needs_gradient(2)) {
          dy.stream().launch(kernels::ColumnSum{dy.operand(), pass.gradient_for(2).operand(), rows, outputs});
        }
        if (pass.needs_gradient(0)) {
          dy.stream().launch(
              kernels::Gemm{dy.operand(), w.operand(), pass.gradient_for(0).operand(), rows, inputs, outputs});
        }
        // Last, so that it is still in cache when the engine packs it.
        if (pass.needs_gradient(1)) {
          dy.stream().launch(kernels::Gemm{dy.operand(), in.operand(), pass.gradient_for(1).operand(), outputs, inputs,
                                           rows, /*transpose_a=*/true});
        }
      });
}

}  // namespace

Variable linear(const Variable& x, const Variable& weight, const Variable& bias, Activation activation) {
  check_shapes(x, weight, bias);
  const DType type = Autocast::type_for(Op::linear, {x.type(), weight.type()});
  return typed_linear(x.to(type), weight.to(type), bias.to(type), activation == Activation::relu);
}

}  // namespace ringfuse::ops
