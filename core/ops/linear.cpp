#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/linear.hpp>

namespace ringfuse::ops {
namespace {

using kernels::Gemm;

enum class Stored : std::uint8_t { outputs_first, inputs_first };

/// The three products of a linear layer.
struct Dense {
  Tensor in;
  Tensor weight;
  Stored stored;

  bool outputs_first() const { return stored == Stored::outputs_first; }
  std::int64_t inputs() const { return in.shape().back(); }
  std::int64_t outputs() const { return weight.shape()[outputs_first() ? 0 : 1]; }
  std::int64_t rows() const { return element_count({in.shape().begin(), in.shape().end() - 1}); }

  Tensor make_output() const {
    Shape shape = in.shape();
    shape.back() = outputs();
    return Tensor::empty(in.device(), shape, in.type());
  }

  void forward(const Tensor& bias, const Tensor& out, Gemm::Activation activation,
               const Tensor& gelu_input = {}) const {
    in.stream().launch(Gemm{in.operand(), weight.operand(), out.operand(), rows(), outputs(), inputs(),
                            /*transpose_a=*/false, /*transpose_b=*/outputs_first(), bias.operand(), activation,
                            gelu_input.operand()});
  }

  /// With `gelu_input`, it also goes back through the GELU that produced `in`.
  void input_gradient(const Tensor& dy, const Tensor& dx, const Tensor& gelu_input = {}) const {
    in.stream().launch(Gemm{dy.operand(), weight.operand(), dx.operand(), rows(), inputs(), outputs(),
                            /*transpose_a=*/false, /*transpose_b=*/!outputs_first(), /*bias=*/{},
                            gelu_input ? Gemm::Activation::gelu_gradient : Gemm::Activation::none,
                            gelu_input.operand()});
  }

  /// The input, the weight and the bias are the op's first three inputs.
  void backward(Backward& pass, const Tensor& dy, const Tensor& gelu_input = {}) const {
    if (pass.needs_gradient(2))
      in.stream().launch(kernels::ColumnSum{dy.operand(), pass.gradient_for(2).operand(), rows(), outputs()});
    if (pass.needs_gradient(0)) input_gradient(dy, pass.gradient_for(0), gelu_input);
    // The weight's gradient comes last, so that it is still in cache when the engine packs it.
    if (!pass.needs_gradient(1)) return;
    in.stream().launch(Gemm{(outputs_first() ? dy : in).operand(), (outputs_first() ? in : dy).operand(),
                            pass.gradient_for(1).operand(), weight.shape()[0], weight.shape()[1], rows(),
                            /*transpose_a=*/true});
  }
};

void check_shapes(const Shape& x, const Variable& weight, const Variable& bias, Stored stored) {
  const std::size_t outputs = stored == Stored::outputs_first ? 0 : 1;
  if (weight.shape().size() != 2 || x.empty() || x.back() != weight.shape()[1 - outputs] ||
      (bias && bias.shape() != Shape{weight.shape()[outputs]})) {
    throw Error(fmt::format("linear: got {}, {} and {}, but needs [..., inputs], {} and [outputs]", to_string(x),
                            to_string(weight.shape()), to_string(bias.shape()),
                            outputs == 0 ? "[outputs, inputs]" : "[inputs, outputs]"));
  }
}

Variable checked_linear(const Variable& input, const Variable& weight, const Variable& bias, Stored stored, bool relu) {
  check_shapes(input.shape(), weight, bias, stored);
  const DType type = Autocast::type_for(Op::linear, {input.type(), weight.type()});
  const Variable x = input.to(type);
  const Variable w = weight.to(type);
  const Variable b = bias.to(type);
  const Dense dense{x.value(), w.value(), stored};
  const Tensor y = dense.make_output();
  dense.forward(b.value(), y, relu ? Gemm::Activation::relu : Gemm::Activation::none);
  return Variable::result(y, {x, w, b}, [dense, saved = relu ? y : Tensor()](Backward& pass) {
    dense.backward(pass, gradient_before_relu(pass.upstream(), saved));
  });
}

}  // namespace

Variable linear(const Variable& x, const Variable& weight, const Variable& bias, Activation activation) {
  return checked_linear(x, weight, bias, Stored::outputs_first, activation == Activation::relu);
}

Variable project(const Variable& x, const Variable& weight, const Variable& bias) {
  return checked_linear(x, weight, bias, Stored::inputs_first, /*relu=*/false);
}

Variable gelu_mlp(const Variable& input, const Projection& first, const Projection& second) {
  const DType type = Autocast::type_for(Op::linear, {input.type(), first.weight.type()});
  if (Autocast::type_for(Op::gelu, {type}) != type ||
      Autocast::type_for(Op::linear, {type, second.weight.type()}) != type)
    return project(gelu(project(input, first.weight, first.bias)), second.weight, second.bias);

  check_shapes(input.shape(), first.weight, first.bias, Stored::inputs_first);
  const Variable x = input.to(type);
  const Variable w1 = first.weight.to(type);
  const Variable b1 = first.bias.to(type);
  const Dense widen{x.value(), w1.value(), Stored::inputs_first};
  const Tensor gelu_input = widen.make_output();
  const Tensor hidden = widen.make_output();
  check_shapes(hidden.shape(), second.weight, second.bias, Stored::inputs_first);
  widen.forward(b1.value(), hidden, Gemm::Activation::gelu, gelu_input);
  // Two nodes, so that the second layer's gradients start their exchange before the first layer's are computed.
  const Variable middle =
      Variable::result(gelu_input, {x, w1, b1}, [widen](Backward& pass) { widen.backward(pass, pass.upstream()); });

  const Variable w2 = second.weight.to(type);
  const Variable b2 = second.bias.to(type);
  const Dense narrow{hidden, w2.value(), Stored::inputs_first};
  const Tensor y = narrow.make_output();
  narrow.forward(b2.value(), y, Gemm::Activation::none);
  return Variable::result(y, {middle, w2, b2},
                          [narrow, gelu_input](Backward& pass) { narrow.backward(pass, pass.upstream(), gelu_input); });
}

}  // namespace ringfuse::ops
