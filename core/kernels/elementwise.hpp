#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>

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

/// Changes the type alone.
struct Identity {
  RINGFUSE_FORMULA float operator()(float x) const { return x; }
};

struct Multiply {
  float factor = 1;
  RINGFUSE_FORMULA float operator()(float x) const { return x * factor; }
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

struct AddScaled {
  float factor = 1;
  RINGFUSE_FORMULA float operator()(float x, float y) const { return x + factor * y; }
};

}  // namespace ringfuse::kernels
