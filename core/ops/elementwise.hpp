#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/ops/view.hpp>
#include <ringfuse/core/random.hpp>

// Elementwise ops, which broadcast as PyTorch's do. docs/ops.md has the types of their results.
namespace ringfuse::ops {

/// A variable, a tensor or a number. At least one argument of an op must not be a number.
struct Argument {
  Variable variable;
  std::optional<double> number;
  bool is_whole_number = false;  ///< By its C++ type: 2 is, and 2.0 is not.

  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Variable given) : variable(std::move(given)) {}
  Argument(Tensor given) : variable(std::move(given)) {}

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Argument(Number given) : number(static_cast<double>(given)), is_whole_number(std::is_integral_v<Number>) {}
  // NOLINTEND(google-explicit-constructor)
};

/// An activation that an op fuses: it is applied before the result is stored, which saves a pass over memory.
enum class Activation : std::uint8_t { none, relu };

/// The options of dropout, for a tensor whose first dimension counts samples. With the same generator a sample gets the
/// same mask, however its batch is split among ranks and micro-batches. `Pass::dropout` makes one.
struct Dropout {
  float rate = 0;  ///< From 0 to below 1.
  Random random{0};
  std::int64_t first_sample = 0;  ///< The index of the tensor's first sample in the global batch.
};

Variable dropout(const Variable& x, const Dropout& dropout);

Variable add(const Argument& x, const Argument& y);
Variable subtract(const Argument& x, const Argument& y);
Variable multiply(const Argument& x, const Argument& y);
Variable divide(const Argument& x, const Argument& y);
Variable pow(const Argument& x, const Argument& y);
Variable maximum(const Argument& x, const Argument& y);
Variable minimum(const Argument& x, const Argument& y);
Variable scale(const Variable& x, float factor);

/// Has the sign of `y`, as Python's % has. Between integers, a `y` of 0 gives the largest int32.
Variable remainder(const Argument& x, const Argument& y);

Variable neg(const Variable& x);
Variable abs(const Variable& x);
Variable sign(const Variable& x);
Variable floor(const Variable& x);
Variable ceil(const Variable& x);
Variable round(const Variable& x);  ///< Halves go to the even neighbour.
Variable sqrt(const Variable& x);
Variable sin(const Variable& x);
Variable cos(const Variable& x);
Variable erf(const Variable& x);

/// These, `pow` and `softplus` give fp32, since 16 bits would soon overflow or lose small differences.
Variable square(const Variable& x);
Variable rsqrt(const Variable& x);
Variable reciprocal(const Variable& x);
Variable exp(const Variable& x);
Variable expm1(const Variable& x);
Variable log(const Variable& x);
Variable log1p(const Variable& x);

/// Pass std::nullopt for a bound that there is not. `maximum` and `minimum` take bounds that are variables.
Variable clamp(const Variable& x, std::optional<double> min, std::optional<double> max = {});

/// The infinities become the largest finite values of the type, unless others are given.
Variable nan_to_num(const Variable& x, double nan = 0, std::optional<double> posinf = {},
                    std::optional<double> neginf = {});

/// `gelu` is the tanh form, as in GPT-2. `gelu_erf` is the exact one, which is PyTorch's default.
Variable gelu(const Variable& x);
Variable gelu_erf(const Variable& x);
Variable relu(const Variable& x);
Variable leaky_relu(const Variable& x, float negative_slope = 0.01F);
Variable elu(const Variable& x, float alpha = 1);
Variable silu(const Variable& x);
Variable softplus(const Variable& x, float beta = 1);
Variable tanh(const Variable& x);
Variable sigmoid(const Variable& x);

/// These give masks: uint8, with 1 for true. As an input, any value but 0 is true. There are no comparison operators,
/// since `if (x < y)` would compile, and only ask whether the mask exists.
Variable eq(const Argument& x, const Argument& y);
Variable ne(const Argument& x, const Argument& y);
Variable lt(const Argument& x, const Argument& y);
Variable le(const Argument& x, const Argument& y);
Variable gt(const Argument& x, const Argument& y);
Variable ge(const Argument& x, const Argument& y);
Variable isnan(const Variable& x);
Variable isfinite(const Variable& x);
Variable logical_and(const Argument& x, const Argument& y);
Variable logical_or(const Argument& x, const Argument& y);
Variable logical_not(const Variable& x);

/// `x` where `mask` is true, and `y` elsewhere. The mask must be uint8 or int32.
Variable where(const Variable& mask, const Argument& x, const Argument& y);

/// `x` with `value` where `mask` is true. The mask must broadcast to the shape of `x`.
Variable masked_fill(const Variable& x, const Variable& mask, double value);

/// Internal. For the backward function of an op with a fused activation: the gradient before that activation. `output`
/// is the op's result if it applied ReLU, and no tensor otherwise.
Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output);

}  // namespace ringfuse::ops

namespace ringfuse {

inline Variable operator+(const ops::Argument& x, const ops::Argument& y) { return ops::add(x, y); }
inline Variable operator-(const ops::Argument& x, const ops::Argument& y) { return ops::subtract(x, y); }
inline Variable operator*(const ops::Argument& x, const ops::Argument& y) { return ops::multiply(x, y); }
inline Variable operator/(const ops::Argument& x, const ops::Argument& y) { return ops::divide(x, y); }
inline Variable operator-(const ops::Argument& x) { return ops::multiply(x, -1); }

/// These give `x` a new value. No op writes to its inputs, so copies of `x` keep the old one.
inline Variable& operator+=(Variable& x, const ops::Argument& y) { return x = x + y; }
inline Variable& operator-=(Variable& x, const ops::Argument& y) { return x = x - y; }
inline Variable& operator*=(Variable& x, const ops::Argument& y) { return x = x * y; }
inline Variable& operator/=(Variable& x, const ops::Argument& y) { return x = x / y; }

}  // namespace ringfuse
