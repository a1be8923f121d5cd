#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/math.hpp>

// The formula of every elementwise op, beside its gradients. A formula takes x, and maybe y and z. Its gradients, for x
// and for y, take the same inputs and then g, the gradient of the result.
namespace ringfuse::kernels {

// clang-format off
enum class Function : std::uint8_t {
  identity, add, subtract, multiply, remainder, maximum, minimum, clamp, abs, sign, where, equal, unequal, less,
  less_or_equal, both, either,

  divide, power, square, reciprocal, sqrt, rsqrt, exp, expm1, log, log1p, sin, cos, erf, floor, ceil, round, nan_to_num,
  is_finite, relu, leaky_relu, elu, silu, softplus, tanh, sigmoid, gelu_tanh, gelu, binary_cross_entropy, one_hot,
  var_gradient, amax_gradient, logsumexp_gradient
};
// clang-format on

struct Formula {
  enum class Part : std::uint8_t { value, x_gradient, y_gradient };

  Function function = Function::identity;
  double settings[3] = {};  ///< Such as the bounds of `clamp`. The formulas call them a, b and c.
  Part part = Part::value;

  Formula gradient_for(int input) const {
    Formula gradient = *this;
    gradient.part = input == 0 ? Part::x_gradient : Part::y_gradient;
    return gradient;
  }
};

/// Hands one part of a definition to `visit`, as a function of three inputs.
template <class T, class Visit>
struct PartChooser {
  Formula::Part part;
  const Visit& visit;

  template <class Value, class... Gradients>
  RINGFUSE_FORMULA void operator()(Value value, Gradients... gradients) const {
    if (part == Formula::Part::value) return pass(value);
    if constexpr (std::is_same_v<T, float> && sizeof...(Gradients) > 0) {
      int number = 0;
      ((++number == static_cast<int>(part) ? pass(gradients) : void()), ...);
    }
  }

  template <class Lambda>
  RINGFUSE_FORMULA void pass(Lambda lambda) const {
    if constexpr (std::is_invocable_v<Lambda, T>) {
      visit([lambda](T x, T, T) { return static_cast<T>(lambda(x)); });
    } else if constexpr (std::is_invocable_v<Lambda, T, T>) {
      visit([lambda](T x, T y, T) { return static_cast<T>(lambda(x, y)); });
    } else {
      visit([lambda](T x, T y, T z) { return static_cast<T>(lambda(x, y, z)); });
    }
  }
};

/// These are long, and a GPU's kernel would hold a copy for each value that a thread takes.
#ifdef __CUDA_ARCH__
#define RINGFUSE_LONG_FORMULA __host__ __device__ __noinline__ inline
#else
#define RINGFUSE_LONG_FORMULA RINGFUSE_FORMULA
#endif

RINGFUSE_LONG_FORMULA float power_of(float x, float y) { return powf(x, y); }
RINGFUSE_LONG_FORMULA float sine_or_cosine(float x, bool is_sine) { return is_sine ? sine(x) : cosine(x); }

template <class T>
RINGFUSE_LONG_FORMULA T remainder_of(T x, T y) {
  if (std::is_same_v<T, double> && y == 0) return INFINITY;  // An integer has no NaN.
  const T rest = std::fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

/// The functions that integers have too. T is float, or double to hold every int32.
template <class T, class Define>
RINGFUSE_FORMULA void define_exact(const Formula& formula, const Define& define) {
  const auto a = static_cast<T>(formula.settings[0]);
  const auto b = static_cast<T>(formula.settings[1]);
  switch (formula.function) {
    // The gradients of these five need no formula of their own.
    case Function::identity:
      return define([](T x) { return x; });
    case Function::add:
      return define([](T x, T y) { return x + y; });
    case Function::subtract:
      return define([](T x, T y) { return x - y; });
    case Function::multiply:
      return define([](T x, T y) { return x * y; });
    case Function::where:
      return define([](T mask, T y, T z) { return mask != 0 ? y : z; });

    case Function::remainder:
      return define([](T x, T y) { return remainder_of(x, y); }, [](T, T, T g) { return g; },
                    [](T x, T y, T g) { return g * std::rint((remainder_of(x, y) - x) / y); });
    case Function::maximum:
      return define([](T x, T y) { return x > y || std::isnan(x) ? x : y; },
                    [](T x, T y, T g) { return x < y ? 0 : g * (x == y ? 0.5F : 1); },
                    [](T x, T y, T g) { return x > y ? 0 : g * (x == y ? 0.5F : 1); });
    case Function::minimum:
      return define([](T x, T y) { return x < y || std::isnan(x) ? x : y; },
                    [](T x, T y, T g) { return x > y ? 0 : g * (x == y ? 0.5F : 1); },
                    [](T x, T y, T g) { return x < y ? 0 : g * (x == y ? 0.5F : 1); });
    case Function::clamp:
      return define([=](T x) { return (x < a ? a : x) > b ? b : (x < a ? a : x); },
                    [=](T x, T g) { return x >= a && x <= b ? g : 0; });
    case Function::abs:
      return define([](T x) { return std::fabs(x); }, [](T x, T g) { return x < 0 ? -g : (x > 0 ? g : 0); });
    case Function::sign:
      return define([](T x) { return x < 0 ? T{-1} : (x > 0 ? T{1} : T{0}); }, [](T) { return 0; });
    case Function::equal:
      return define([](T x, T y) { return x == y; });
    case Function::unequal:
      return define([](T x, T y) { return x != y; });
    case Function::less:
      return define([](T x, T y) { return x < y; });
    case Function::less_or_equal:
      return define([](T x, T y) { return x <= y; });
    case Function::both:
      return define([](T x, T y) { return x != 0 && y != 0; });
    case Function::either:
      return define([](T x, T y) { return x != 0 || y != 0; });
    default:
      return;
  }
}

template <class Define>
RINGFUSE_FORMULA void define_real(const Formula& formula, const Define& define) {
  using T = float;
  const auto a = static_cast<T>(formula.settings[0]);
  const auto b = static_cast<T>(formula.settings[1]);
  const auto c = static_cast<T>(formula.settings[2]);
  const auto flat = [](T) { return 0; };
  switch (formula.function) {
    case Function::divide:
      return define([](T x, T y) { return x / y; }, [](T, T y, T g) { return g / y; },
                    [](T x, T y, T g) { return -g * (x / y / y); });
    case Function::power:
      return define([](T x, T y) { return power_of(x, y); },
                    [](T x, T y, T g) { return y == 0 ? 0 : g * y * power_of(x, y - 1); },
                    [](T x, T y, T g) { return x == 0 && y >= 0 ? 0 : g * power_of(x, y) * logarithm(x); });
    case Function::square:
      return define([](T x) { return x * x; }, [](T x, T g) { return 2 * g * x; });
    case Function::reciprocal:
      return define([](T x) { return 1 / x; }, [](T x, T g) { return -g / x / x; });
    case Function::sqrt:
      return define([](T x) { return sqrtf(x); }, [](T x, T g) { return g / (2 * sqrtf(x)); });
    case Function::rsqrt:
      return define([](T x) { return 1 / sqrtf(x); }, [](T x, T g) { return -0.5F * g / (x * sqrtf(x)); });
    case Function::exp:
      return define([](T x) { return exponential(x); }, [](T x, T g) { return g * exponential(x); });
    case Function::expm1:
      return define([](T x) { return exponential_minus_one(x); }, [](T x, T g) { return g * exponential(x); });
    case Function::log:
      return define([](T x) { return logarithm(x); }, [](T x, T g) { return g / x; });
    case Function::log1p:
      return define([](T x) { return logarithm_of_one_plus(x); }, [](T x, T g) { return g / (1 + x); });
    case Function::sin:
      return define([](T x) { return sine_or_cosine(x, true); }, [](T x, T g) { return g * sine_or_cosine(x, false); });
    case Function::cos:
      return define([](T x) { return sine_or_cosine(x, false); },
                    [](T x, T g) { return -g * sine_or_cosine(x, true); });
    case Function::erf:
      return define([](T x) { return error_function(x); },
                    [](T x, T g) { return 1.12837917F * g * exponential(-x * x); });
    case Function::floor:
      return define([](T x) { return floorf(x); }, flat);
    case Function::ceil:
      return define([](T x) { return ceilf(x); }, flat);
    case Function::round:
      return define([](T x) { return rintf(x); }, flat);
    case Function::nan_to_num:
      return define([=](T x) { return std::isnan(x) ? a : (x == INFINITY ? b : (x == -INFINITY ? c : x)); },
                    [](T x, T g) { return fabsf(x) < INFINITY ? g : 0; });
    case Function::is_finite:
      return define([](T x) { return fabsf(x) < INFINITY; });
    case Function::relu:
      return define([](T x) { return Relu()(x); }, [](T x, T g) { return ReluGradient()(g, x); });
    case Function::leaky_relu:
      return define([=](T x) { return x > 0 ? x : a * x; }, [=](T x, T g) { return x > 0 ? g : a * g; });
    case Function::elu:
      return define([=](T x) { return x > 0 ? x : a * exponential_minus_one(x); },
                    [=](T x, T g) { return x > 0 ? g : a * g * exponential(x); });
    case Function::silu:
      return define([](T x) { return x * sigmoid(x); },
                    [](T x, T g) { return g * sigmoid(x) * (1 + x * (1 - sigmoid(x))); });
    case Function::softplus:
      return define([=](T x) { return a * x > 20 ? x : logarithm_of_one_plus(exponential(a * x)) / a; },
                    [=](T x, T g) { return g * sigmoid(a * x); });
    case Function::tanh:
      return define([](T x) { return hyperbolic_tangent(x); },
                    [](T x, T g) { return 4 * g * sigmoid(2 * x) * sigmoid(-2 * x); });
    case Function::sigmoid:
      return define([](T x) { return sigmoid(x); }, [](T x, T g) { return g * sigmoid(x) * sigmoid(-x); });
    case Function::gelu_tanh:
      return define([](T x) { return Gelu()(x); }, [](T x, T g) { return GeluGradient()(g, x); });
    case Function::gelu:
      return define(
          [](T x) { return x * NormalDistribution(x).cumulative; },
          [](T x, T g) { return g * (NormalDistribution(x).cumulative + x * NormalDistribution(x).density); });
    case Function::binary_cross_entropy:
      return define(
          [](T x, T y) { return x * ((x > 0 ? 1.0F : 0.0F) - y) + logarithm_of_one_plus(exponential(-fabsf(x))); },
          [](T x, T y, T g) { return g * (sigmoid(x) - y); }, [](T x, T, T g) { return -g * x; });
    case Function::one_hot:
      return define([=](T label, T y) { return label >= 0 && label < a ? static_cast<T>(label == y) : NAN; });
    case Function::var_gradient:
      return define([=](T x, T mean, T g) { return a * g * (x - mean); });
    case Function::amax_gradient:
      return define([](T x, T extreme, T share) { return static_cast<T>(x == extreme) * share; });
    case Function::logsumexp_gradient:
      return define([](T x, T result, T g) { return g * exponential(x - result); });
    default:
      return define_exact<T>(formula, define);
  }
}

/// Calls `visit` with the formula as a function of three values of type T. A back end puts its innermost loop into
/// `visit`, so that it chooses once for many values.
template <class T, class Visit>
RINGFUSE_FORMULA void with_formula(const Formula& formula, const Visit& visit) {
  const PartChooser<T, Visit> define{formula.part, visit};
  if constexpr (std::is_same_v<T, float>) {
    define_real(formula, define);
  } else {
    define_exact<T>(formula, define);
  }
}

}  // namespace ringfuse::kernels
