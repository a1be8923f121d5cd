#include <cfloat>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/half.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/ops/formula_op.hpp>

namespace ringfuse::ops {

using kernels::Function;

namespace {

/// Arithmetic widens uint8, so that masks and pixels do not wrap around.
DType arithmetic_type(DType type) { return type == DType::uint8 ? DType::int32 : type; }

/// The rule for `add` is meant for residual connections. It must not round a sum of many values, or an epsilon.
DType type_of_sum(const Argument& x, const Argument& y) {
  const DType type = arithmetic_type(promoted_type(x, y));
  const bool is_residual = !x.number && !y.number && is_floating(x.variable.type()) && is_floating(y.variable.type()) &&
                           x.variable.shape().size() > 1 && x.variable.shape() == y.variable.shape();
  return is_residual ? Autocast::type_for(Op::add, {type}) : type;
}

Variable floating_op(const kernels::Formula& formula, const Variable& x) {
  return unary_op(formula, x, floating_type(x.type()));
}

Variable rounding_op(Function function, const Variable& x) {
  return is_integer(x.type()) ? x : unary_op({function}, x, x.type());
}

/// For a parameter that is always a double, and so cannot tell by its type whether it is a whole number.
Argument by_value(double number) {
  Argument argument(number);
  argument.is_whole_number = std::abs(number) <= INT32_MAX && number == std::floor(number);
  return argument;
}

double rounded_to(DType type, double number) {
  const auto single = static_cast<float>(number);
  if (type == DType::fp16) return fp16_to_float(float_to_fp16(single));
  if (type == DType::bf16) return bf16_to_float(float_to_bf16(single));
  return type == DType::fp32 ? single : number;
}

double largest_finite(DType type) {
  if (type == DType::fp32) return FLT_MAX;
  return type == DType::fp16 ? fp16_to_float(0x7BFF) : bf16_to_float(0x7F7F);
}

/// As in PyTorch, a number is first rounded to the tensor's type, so a bf16 0.1 equals 0.1.
Variable comparison(std::string_view op, Function function, const Argument& x, const Argument& y, bool swaps = false) {
  const auto input = [](const Argument& each, const Argument& other) {
    return each.number && other.variable ? MapInput(rounded_to(other.variable.type(), *each.number)) : map_input(each);
  };
  if (swaps) broadcast_shapes(op, x.variable.shape(), y.variable.shape());  // The error has the caller's order.
  const Argument& first = swaps ? y : x;
  const Argument& second = swaps ? x : y;
  const Tensor mask = evaluate(op, {function}, {input(first, second), input(second, first)}, DType::uint8);
  return Variable::result(mask, {x.variable, y.variable}, nullptr);
}

Variable choose_by_mask(std::string_view op, const Variable& mask, const Argument& x, const Argument& y) {
  StridedTensor condition = mask.strided();
  if (is_floating(mask.type())) {
    throw Error(
        fmt::format("{}: the mask is {}, but must be uint8 or int32. Make one with a comparison, such as ne(mask, 0)",
                    op, name_of(mask.type())));
  }
  const DType type = promoted_type(x, y);
  for (const std::optional<double>& number : {x.number, y.number}) {
    if (!number || !std::isfinite(*number) || std::isfinite(rounded_to(type, *number))) continue;
    throw Error(
        fmt::format("{}: {} is too large for {}. Pass a smaller number, or an infinity", op, *number, name_of(type)));
  }
  const Tensor result = evaluate(op, {Function::where}, {condition, map_input(x), map_input(y)}, type);
  return Variable::result(result, {x.variable, y.variable, mask}, [condition = std::move(condition)](Backward& pass) {
    pass_on_formula(pass, 0, {Function::where}, {condition, pass.upstream(), 0.0});
    pass_on_formula(pass, 1, {Function::where}, {condition, 0.0, pass.upstream()});
  });
}

}  // namespace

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

// The linear ops keep for backward only what it reads.

Variable add(const Argument& x, const Argument& y) {
  const Tensor sum = evaluate("add", {Function::add}, {map_input(x), map_input(y)}, type_of_sum(x, y));
  return Variable::result(sum, {x.variable, y.variable},
                          [x_size = x.variable.size(), y_size = y.variable.size()](Backward& pass) {
                            pass_on_upstream(pass, 0, x_size);
                            pass_on_upstream(pass, 1, y_size);
                          });
}

Variable subtract(const Argument& x, const Argument& y) {
  const Tensor difference = evaluate("subtract", {Function::subtract}, {map_input(x), map_input(y)}, type_of_sum(x, y));
  return Variable::result(difference, {x.variable, y.variable}, [x_size = x.variable.size()](Backward& pass) {
    pass_on_upstream(pass, 0, x_size);
    pass_on_formula(pass, 1, {Function::multiply}, {pass.upstream(), -1.0});
  });
}

Variable multiply(const Argument& x, const Argument& y) {
  const Tensor product =
      evaluate("multiply", {Function::multiply}, {map_input(x), map_input(y)}, arithmetic_type(promoted_type(x, y)));
  const auto factor_of = [](const Argument& each, const Argument& other) {
    return each.variable.tracks_gradient() ? map_input(other) : MapInput(0.0);
  };
  return Variable::result(product, {x.variable, y.variable},
                          [x_factor = factor_of(x, y), y_factor = factor_of(y, x)](Backward& pass) {
                            pass_on_formula(pass, 0, {Function::multiply}, {pass.upstream(), x_factor});
                            pass_on_formula(pass, 1, {Function::multiply}, {pass.upstream(), y_factor});
                          });
}

Variable divide(const Argument& x, const Argument& y) {
  const DType type = floating_type(promoted_type(x, y));
  if (y.variable.tracks_gradient()) return binary_op("divide", {Function::divide}, x, y, type);
  const Tensor quotient = evaluate("divide", {Function::divide}, {map_input(x), map_input(y)}, type);
  return Variable::result(quotient, {x.variable, y.variable}, [divisor = map_input(y)](Backward& pass) {
    pass_on_formula(pass, 0, {Function::divide}, {pass.upstream(), divisor});
  });
}

Variable scale(const Variable& x, float factor) { return multiply(x, factor); }
Variable neg(const Variable& x) { return multiply(x, -1); }

Variable pow(const Argument& x, const Argument& y) {
  // The C library's power does not vectorise.
  if (!x.number && y.number == 2) return square(x.variable);
  if (!x.number && y.number == 3) return multiply(square(x.variable), x);
  if (!x.number && y.number == 0.5) return unary_op({Function::sqrt}, x.variable, DType::fp32);
  if (!x.number && y.number == -0.5) return rsqrt(x.variable);
  if (!x.number && y.number == -1) return reciprocal(x.variable);
  return binary_op("pow", {Function::power}, x, y, DType::fp32);
}

Variable maximum(const Argument& x, const Argument& y) {
  return binary_op("maximum", {Function::maximum}, x, y, promoted_type(x, y));
}

Variable minimum(const Argument& x, const Argument& y) {
  return binary_op("minimum", {Function::minimum}, x, y, promoted_type(x, y));
}

Variable remainder(const Argument& x, const Argument& y) {
  return binary_op("remainder", {Function::remainder}, x, y, arithmetic_type(promoted_type(x, y)));
}

Variable abs(const Variable& x) { return unary_op({Function::abs}, x, x.type()); }
Variable sign(const Variable& x) { return unary_op({Function::sign}, x, x.type()); }
Variable floor(const Variable& x) { return rounding_op(Function::floor, x); }
Variable ceil(const Variable& x) { return rounding_op(Function::ceil, x); }
Variable round(const Variable& x) { return rounding_op(Function::round, x); }
Variable sqrt(const Variable& x) { return floating_op({Function::sqrt}, x); }
Variable sin(const Variable& x) { return floating_op({Function::sin}, x); }
Variable cos(const Variable& x) { return floating_op({Function::cos}, x); }
Variable erf(const Variable& x) { return floating_op({Function::erf}, x); }
Variable tanh(const Variable& x) { return floating_op({Function::tanh}, x); }
Variable sigmoid(const Variable& x) { return floating_op({Function::sigmoid}, x); }
Variable silu(const Variable& x) { return floating_op({Function::silu}, x); }
Variable elu(const Variable& x, float alpha) { return floating_op({Function::elu, {alpha}}, x); }
Variable leaky_relu(const Variable& x, float negative_slope) {
  return floating_op({Function::leaky_relu, {negative_slope}}, x);
}
Variable softplus(const Variable& x, float beta) { return unary_op({Function::softplus, {beta}}, x, DType::fp32); }
Variable square(const Variable& x) { return unary_op({Function::square}, x, DType::fp32); }
Variable rsqrt(const Variable& x) { return unary_op({Function::rsqrt}, x, DType::fp32); }
Variable reciprocal(const Variable& x) { return unary_op({Function::reciprocal}, x, DType::fp32); }
Variable exp(const Variable& x) { return unary_op({Function::exp}, x, DType::fp32); }
Variable expm1(const Variable& x) { return unary_op({Function::expm1}, x, DType::fp32); }
Variable log(const Variable& x) { return unary_op({Function::log}, x, DType::fp32); }
Variable log1p(const Variable& x) { return unary_op({Function::log1p}, x, DType::fp32); }

Variable gelu(const Variable& x) {
  return unary_op({Function::gelu_tanh}, x, Autocast::type_for(Op::gelu, {x.type()}));
}
Variable gelu_erf(const Variable& x) { return unary_op({Function::gelu}, x, Autocast::type_for(Op::gelu, {x.type()})); }

Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output) {
  if (!output) return upstream;
  const kernels::Formula gradient = kernels::Formula{Function::relu}.gradient_for(0);
  return evaluate("relu", gradient, {output, upstream.reshape(output.shape())}, output.type());
}

/// It keeps its result rather than its input, since the next op usually keeps that too.
Variable relu(const Variable& x) {
  const Tensor y = evaluate("relu", {Function::relu}, {x.strided()}, Autocast::type_for(Op::relu, {x.type()}));
  return Variable::result(y, {x}, [y](Backward& pass) { pass.pass_on(0, gradient_before_relu(pass.upstream(), y)); });
}

Variable clamp(const Variable& x, std::optional<double> min, std::optional<double> max) {
  DType type = x.type();
  for (const std::optional<double>& bound : {min, max}) {
    if (!bound) continue;
    if (std::isnan(*bound)) throw Error("clamp: a bound is NaN. Pass std::nullopt for a bound that there is not");
    type = common_type(type, promoted_type(x, by_value(*bound)));
  }
  return unary_op({Function::clamp, {min.value_or(-INFINITY), max.value_or(INFINITY)}}, x, type);
}

Variable nan_to_num(const Variable& x, double nan, std::optional<double> posinf, std::optional<double> neginf) {
  if (is_integer(x.type())) return x;
  const double largest = largest_finite(x.type());
  return unary_op({Function::nan_to_num, {nan, posinf.value_or(largest), neginf.value_or(-largest)}}, x, x.type());
}

Variable eq(const Argument& x, const Argument& y) { return comparison("eq", Function::equal, x, y); }
Variable ne(const Argument& x, const Argument& y) { return comparison("ne", Function::unequal, x, y); }
Variable lt(const Argument& x, const Argument& y) { return comparison("lt", Function::less, x, y); }
Variable le(const Argument& x, const Argument& y) { return comparison("le", Function::less_or_equal, x, y); }
Variable gt(const Argument& x, const Argument& y) { return comparison("gt", Function::less, x, y, /*swaps=*/true); }
Variable ge(const Argument& x, const Argument& y) {
  return comparison("ge", Function::less_or_equal, x, y, /*swaps=*/true);
}
Variable logical_and(const Argument& x, const Argument& y) { return comparison("logical_and", Function::both, x, y); }
Variable logical_or(const Argument& x, const Argument& y) { return comparison("logical_or", Function::either, x, y); }
Variable logical_not(const Variable& x) { return eq(x, 0); }
Variable isnan(const Variable& x) { return ne(x, x); }
Variable isfinite(const Variable& x) {
  return is_integer(x.type()) ? eq(x, x) : unary_op({Function::is_finite}, x, DType::uint8);
}

Variable where(const Variable& mask, const Argument& x, const Argument& y) {
  return choose_by_mask("where", mask, x, y);
}

Variable masked_fill(const Variable& x, const Variable& mask, double value) {
  if (broadcast_shapes("masked_fill", x.shape(), mask.shape()) != x.shape()) {
    throw Error(fmt::format("masked_fill: the mask {} does not broadcast to the shape {}", to_string(mask.shape()),
                            to_string(x.shape())));
  }
  return choose_by_mask("masked_fill", mask, by_value(value), x);
}

}  // namespace ringfuse::ops
