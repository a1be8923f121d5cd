#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/linear.hpp>

namespace ringfuse::ops {
namespace {

enum class Stored : std::uint8_t { outputs_first, inputs_first };

/// All three have one type.
Variable typed_linear(const Variable& x, const Variable& weight, const Variable& bias, Stored stored, bool relu) {
  const bool outputs_first = stored == Stored::outputs_first;
  const std::int64_t outputs = weight.shape()[outputs_first ? 0 : 1];
  const std::int64_t inputs = x.shape().back();
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  const std::int64_t rows = element_count(shape);
  shape.push_back(outputs);

  const Tensor y = Tensor::empty(x.value().device(), shape, x.type());
  y.stream().launch(kernels::Gemm{x.value().operand(), weight.value().operand(), y.operand(), rows, outputs, inputs,
                                  /*transpose_a=*/false, /*transpose_b=*/outputs_first, bias.value().operand(), relu});

  return Variable::result(
      y, {x, weight, bias}, [=, in = x.value(), w = weight.value(), kept = relu ? y : Tensor()](Backward& pass) {
        const Tensor dy = gradient_before_relu(pass.upstream(), kept);
        if (pass.needs_gradient(2)) {
          dy.stream().launch(kernels::ColumnSum{dy.operand(), pass.gradient_for(2).operand(), rows, outputs});
        }
        if (pass.needs_gradient(0)) {
          dy.stream().launch(kernels::Gemm{dy.operand(), w.operand(), pass.gradient_for(0).operand(), rows, inputs,
                                           outputs,
                                           /*transpose_a=*/false, /*transpose_b=*/!outputs_first});
        }
        // Last, so that it is still in cache when the engine packs it.
        if (!pass.needs_gradient(1)) return;
        dy.stream().launch(kernels::Gemm{(outputs_first ? dy : in).operand(), (outputs_first ? in : dy).operand(),
                                         pass.gradient_for(1).operand(), w.shape()[0], w.shape()[1], rows,
                                         /*transpose_a=*/true});
      });
}

Variable checked_linear(const Variable& x, const Variable& weight, const Variable& bias, Stored stored, bool relu) {
  const std::size_t outputs = stored == Stored::outputs_first ? 0 : 1;
  if (weight.shape().size() != 2 || x.shape().empty() || x.shape().back() != weight.shape()[1 - outputs] ||
      (bias && bias.shape() != Shape{weight.shape()[outputs]})) {
    throw Error(fmt::format("linear: got {}, {} and {}, but needs [..., inputs], {} and [outputs]",
                            to_string(x.shape()), to_string(weight.shape()), to_string(bias.shape()),
                            outputs == 0 ? "[outputs, inputs]" : "[inputs, outputs]"));
  }
  const DType type = Autocast::type_for(Op::linear, {x.type(), weight.type()});
  return typed_linear(x.to(type), weight.to(type), bias.to(type), stored, relu);
}

}  // namespace

Variable linear(const Variable& x, const Variable& weight, const Variable& bias, Activation activation) {
  return checked_linear(x, weight, bias, Stored::outputs_first, activation == Activation::relu);
}

Variable project(const Variable& x, const Variable& weight, const Variable& bias) {
  return checked_linear(x, weight, bias, Stored::inputs_first, /*relu=*/false);
}

}  // namespace ringfuse::ops
