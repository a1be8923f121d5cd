#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// Kernels that apply one fixed formula to dense operands, for use inside other kernels, the optimizers and the loader.
// The formulas of the elementwise ops are in functions.hpp.
namespace ringfuse::kernels {

/// out[i] = formula(in[i]). `out` may be `in`.
template <class Formula>
struct Unary {
  Operand in;
  Operand out;
  std::int64_t count = 0;
  Formula formula{};
};

/// out[i] = formula(first[i], second[i]). `out` may be either input.
template <class Formula>
struct Binary {
  Operand first;
  Operand second;
  Operand out;
  std::int64_t count = 0;
  Formula formula{};
};

/// Calls formula(i) for each i below `count`, in any order. It is for small bookkeeping that must stay on the device.
template <class Formula>
struct ForEach {
  std::int64_t count = 0;
  Formula formula{};
};

/// out[i] = (in[i] / divisor - means[i % period]) / deviations[i % period]. The period divides the count.
struct Normalize {
  Operand in;
  Operand out;
  std::int64_t count = 0;
  float divisor = 1;
  const float* means = nullptr;
  const float* deviations = nullptr;
  std::int64_t period = 1;

  RINGFUSE_FORMULA float operator()(float x, std::int64_t place) const {
    return (x / divisor - means[place]) / deviations[place];
  }
};

/// The formula of a type conversion.
struct Identity {
  RINGFUSE_FORMULA float operator()(float x) const { return x; }
};

struct Multiply {
  float factor = 1;
  RINGFUSE_FORMULA float operator()(float x) const { return x * factor; }
};

/// Multiplies by `factor` and by a scalar in device memory.
struct MultiplyByScalar {
  const float* scalar = nullptr;
  float factor = 1;
  RINGFUSE_FORMULA float operator()(float x) const { return x * (factor * *scalar); }
};

struct Divide {
  float divisor = 1;
  RINGFUSE_FORMULA float operator()(float x) const { return x / divisor; }
};

/// Lets NaN through, so that an overflow is still there to be seen at the end of the step.
struct Relu {
  RINGFUSE_FORMULA float operator()(float x) const { return x < 0 ? 0.0F : x; }
};

struct ReluGradient {
  RINGFUSE_FORMULA float operator()(float gradient, float output) const { return output <= 0 ? 0.0F : gradient; }
};

/// GPT-2's approximation with tanh, written as x * sigmoid(x * (linear + cubic * x^2)).
struct Gelu {
  static constexpr float linear = 1.59576912F;
  static constexpr float cubic = 0.044715F * linear;

  static RINGFUSE_FORMULA float gate(float x) { return sigmoid(x * (linear + cubic * x * x)); }
  RINGFUSE_FORMULA float operator()(float x) const { return x * gate(x); }
};

struct GeluGradient {
  RINGFUSE_FORMULA float operator()(float gradient, float x) const {
    const float gate = Gelu::gate(x);
    return gradient * gate * (1 + x * (1 - gate) * (Gelu::linear + 3 * Gelu::cubic * x * x));
  }
};

struct AddScaled {
  float factor = 1;
  RINGFUSE_FORMULA float operator()(float x, float y) const { return x + factor * y; }
};

using Convert = Unary<Identity>;

using ElementwiseKernels = List<Convert, Unary<Multiply>, Unary<Divide>, Unary<Relu>, Unary<Gelu>, Normalize,
                                Binary<GeluGradient>, Binary<AddScaled>, Unary<MultiplyByScalar>>;

}  // namespace ringfuse::kernels
