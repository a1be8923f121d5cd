#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/formula_op.hpp>

namespace ringfuse::ops {

Variable unary_op(const kernels::Formula& formula, const Variable& x, DType type) {
  const Tensor result = Tensor::empty(x.device(), x.shape(), type);
  StridedTensor in = x.strided();
  launch_map(formula, {in}, result);
  return Variable::result(result, {x}, [formula, in = std::move(in)](Backward& pass) {
    pass_on_formula(pass, 0, formula.gradient_for(0), {in, pass.upstream()});
  });
}

Variable binary_op(std::string_view op, const kernels::Formula& formula, const Argument& x, const Argument& y,
                   DType type) {
  MapInput first = map_input(x);
  MapInput second = map_input(y);
  const Tensor result = evaluate(op, formula, {first, second}, type);
  return Variable::result(
      result, {x.variable, y.variable},
      [formula, first = std::move(first), second = std::move(second)](Backward& pass) {
        for (const int input : {0, 1})
          pass_on_formula(pass, input, formula.gradient_for(input), {first, second, pass.upstream()});
      });
}

DType promoted_type(const Argument& x, const Argument& y) {
  if (!x.number && !y.number) return common_type(x.variable.type(), y.variable.type());
  const auto type_of_number = [](const Argument& each) {
    if (!each.is_whole_number) return DType::fp32;
    return *each.number >= 0 && *each.number <= UINT8_MAX ? DType::uint8 : DType::int32;
  };
  if (x.number && y.number) return common_type(DType::int32, common_type(type_of_number(x), type_of_number(y)));
  const DType type = (x.number ? y : x).variable.type();
  return is_floating(type) ? type : common_type(type, type_of_number(x.number ? x : y));
}

MapInput map_input(const Argument& argument) {
  return argument.number ? MapInput(*argument.number) : MapInput(argument.variable.strided());
}

Tensor evaluate(std::string_view op, const kernels::Formula& formula, std::initializer_list<MapInput> inputs,
                DType type) {
  Device* device = nullptr;
  Shape shape;
  for (const MapInput& input : inputs) {
    if (!input.tensor) continue;
    device = &input.tensor.device();
    if (shape != input.tensor.shape) shape = broadcast_shapes(op, shape, input.tensor.shape);
  }
  if (device == nullptr) throw Error(fmt::format("{}: all arguments are numbers, but one must be a variable", op));
  Tensor result = Tensor::empty(*device, std::move(shape), type);
  launch_map(formula, inputs, result);
  return result;
}

void pass_on_formula(Backward& pass, std::size_t input, const kernels::Formula& formula,
                     std::initializer_list<MapInput> operands) {
  if (!pass.needs_gradient(input)) return;
  const Tensor& upstream = pass.upstream();
  const Tensor gradient = pass.gradient_for(input);
  if (gradient.size() == upstream.size()) return launch_map(formula, operands, gradient.reshape(upstream.shape()));
  const Tensor terms = Tensor::empty(upstream.device(), upstream.shape());
  launch_map(formula, operands, terms);
  StridedTensor(gradient).copy_sums_from(terms);
}

void pass_on_upstream(Backward& pass, std::size_t input, std::int64_t input_size) {
  if (!pass.needs_gradient(input)) return;
  if (pass.upstream().size() == input_size) return pass.pass_on(input, pass.upstream());
  StridedTensor(pass.gradient_for(input)).copy_sums_from(pass.upstream());
}

}  // namespace ringfuse::ops
