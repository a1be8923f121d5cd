#include <algorithm>
#include <utility>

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

  void weight_gradient(const Tensor& dy, const Tensor& dw) const {
    in.stream().launch(Gemm{(outputs_first() ? dy : in).operand(), (outputs_first() ? in : dy).operand(), dw.operand(),
                            weight.shape()[0], weight.shape()[1], rows(), /*transpose_a=*/true});
  }

  void bias_gradient(const Tensor& dy, const Tensor& db) const {
    in.stream().launch(kernels::ColumnSum{dy.operand(), db.operand(), rows(), outputs()});
  }

  /// The input, the weight and the bias are the op's first three inputs.
  void backward(Backward& pass, const Tensor& dy, const Tensor& gelu_input = {}) const {
    if (pass.needs_gradient(2)) bias_gradient(dy, pass.gradient_for(2));
    if (pass.needs_gradient(0)) input_gradient(dy, pass.gradient_for(0), gelu_input);
    // The weight's gradient comes last, so that it is still in cache when the engine packs it.
    if (pass.needs_gradient(1)) weight_gradient(dy, pass.gradient_for(1));
  }
};

/// A Dense as backward finds it again.
struct SavedDense {
  Tensor in;
  SavedTensor weight;
  Stored stored;

  Dense get() const { return {in, weight.get(), stored}; }
};

void check_shapes(const Shape& x, const Variable& weight, const Variable& bias, Stored stored,
                  std::string_view op = "linear") {
  const std::size_t outputs = stored == Stored::outputs_first ? 0 : 1;
  if (weight.shape().size() != 2 || x.empty() || x.back() != weight.shape()[1 - outputs] ||
      (bias && bias.shape() != Shape{weight.shape()[outputs]})) {
    throw Error(fmt::format("{}: got {}, {} and {}, but needs [..., inputs], {} and [outputs]", op, to_string(x),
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
  const SavedDense layer{dense.in, w.save(), stored};
  return Variable::result(y, {x, w, b}, [layer, saved = relu ? y : Tensor()](Backward& pass) {
    layer.get().backward(pass, gradient_before_relu(pass.upstream(), saved));
  });
}

/// The layers of `merged_linear`. The op's inputs are x, and then each layer's weight and bias.
struct MergedLayers {
  std::vector<SavedTensor> weights;
  std::vector<Range> rows;  ///< Each layer's place among the outputs.

  /// Copying the weights costs little beside a product with many rows, so backward does it again rather than keep them.
  Tensor stack(const std::vector<Tensor>& parts, Shape shape, const Tensor& like) const {
    shape[0] = rows.back().end();
    Tensor whole = Tensor::empty(like.device(), shape, like.type());
    for (std::size_t layer = 0; layer < parts.size(); ++layer) {
      const Tensor part = whole.rows(rows[layer]);
      if (parts[layer]) {
        part.copy_from(parts[layer]);
      } else {
        part.zero();
      }
    }
    return whole;
  }

  Dense on(const Tensor& in, const std::vector<Tensor>& values) const {
    return {in, stack(values, values[0].shape(), in), Stored::outputs_first};
  }

  /// If any layer needs the gradient of its input `first + 2 * layer`, `write` computes those of all, in `shape`.
  void pass_on(Backward& pass, std::size_t first, const Shape& shape,
               const std::function<void(const Tensor&)>& write) const {
    Tensor whole;
    for (std::size_t layer = 0; layer < rows.size(); ++layer) {
      if (!pass.needs_gradient(first + 2 * layer)) continue;
      if (!whole) write(whole = Tensor::empty(pass.upstream().device(), shape));
      pass.pass_on(first + 2 * layer, whole.rows(rows[layer]));
    }
  }

  void backward(Backward& pass, const Tensor& in) const {
    std::vector<Tensor> values(weights.size());
    for (std::size_t layer = weights.size(); layer-- > 0;)
      values[layer] = weights[layer].get();  // In backward's order.
    const Dense dense = on(in, std::exchange(values, {}));
    const Tensor& dy = pass.upstream();
    pass_on(pass, 2, {dense.outputs()}, [&](const Tensor& db) { dense.bias_gradient(dy, db); });
    if (pass.needs_gradient(0)) dense.input_gradient(dy, pass.gradient_for(0));
    pass_on(pass, 1, dense.weight.shape(), [&](const Tensor& dw) { dense.weight_gradient(dy, dw); });
  }
};

}  // namespace

Variable merged_linear(const Variable& x, const std::vector<Variable>& weights, const std::vector<Variable>& biases) {
  if (weights.empty() || (!biases.empty() && biases.size() != weights.size())) {
    throw Error(fmt::format(
        "merged_linear: got {} weights and {} biases, but needs a weight or more, and as many biases or none",
        weights.size(), biases.size()));
  }
  DType type = x.type();
  for (const Variable& weight : weights) type = Autocast::type_for(Op::linear, {type, weight.type()});
  std::vector<Variable> inputs{x.to(type)};
  MergedLayers layers;
  std::vector<Tensor> weight_values;
  std::vector<Tensor> bias_values;
  for (std::size_t layer = 0; layer < weights.size(); ++layer) {
    const Variable bias = biases.empty() ? Variable() : biases[layer];
    check_shapes(x.shape(), weights[layer], bias, Stored::outputs_first, "merged_linear");
    layers.rows.push_back({layer > 0 ? layers.rows.back().end() : 0, weights[layer].shape()[0]});
    weight_values.push_back(inputs.emplace_back(weights[layer].to(type)).value());
    layers.weights.push_back(inputs.back().save());
    bias_values.push_back(inputs.emplace_back(bias.to(type)).value());
  }
  const bool has_bias = std::ranges::any_of(biases, [](const Variable& bias) { return static_cast<bool>(bias); });
  const Dense dense = layers.on(inputs[0].value(), weight_values);
  const Tensor y = dense.make_output();
  dense.forward(has_bias ? layers.stack(bias_values, {0}, y) : Tensor(), y, Gemm::Activation::none);
  return Variable::result(y, inputs, [layers, in = dense.in](Backward& pass) { layers.backward(pass, in); });
}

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
  const Variable middle = Variable::result(gelu_input, {x, w1, b1},
                                           [layer = SavedDense{widen.in, w1.save(), widen.stored}](Backward& pass) {
                                             layer.get().backward(pass, pass.upstream());
                                           });

  const Variable w2 = second.weight.to(type);
  const Variable b2 = second.bias.to(type);
  const Dense narrow{hidden, w2.value(), Stored::inputs_first};
  const Tensor y = narrow.make_output();
  narrow.forward(b2.value(), y, Gemm::Activation::none);
  return Variable::result(y, {middle, w2, b2},
                          [layer = SavedDense{hidden, w2.save(), narrow.stored}, gelu_input](Backward& pass) {
                            layer.get().backward(pass, pass.upstream(), gelu_input);
                          });
}

}  // namespace ringfuse::ops
