#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include <ringfuse/core/formula.hpp>

// Scalar functions that vectorise and have the same bits on every host.
namespace ringfuse::kernels {

/// e^x to two units in the last place; 0 below -87.7, infinity above 88.4, and NaN for NaN. The C library's does not
/// vectorise, and differs between hosts.
RINGFUSE_FORMULA float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  x = x < -88.0F ? -88.0F : x;
  x = x > 89.0F ? 89.0F : x;
  // Adding this rounds to a whole number, and leaves that, with the exponent's bias, in the lowest bits.
  constexpr float shifter = 0x1.8p23F + 127;
  const float shifted = x * 1.44269504F + shifter;
  const float halvings = shifted - shifter;
  const float r = (x - halvings * 0.693359375F) + halvings * 2.12194440e-4F;  // ln 2, in two parts.
  const float series =
      1 + r * (1 + r * (0.49999994F + r * (0.16666521F + r * (0.04166839F + r * (0.00836871F + r * 0.00138146F)))));
  std::uint32_t bits = 0;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits <<= 23U;
  float power = 0;
  std::memcpy(&power, &bits, sizeof power);
  return series * power;
#endif
}

RINGFUSE_FORMULA float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

/// tanh, with an absolute error of about 1e-7.
RINGFUSE_FORMULA float hyperbolic_tangent(float x) { return 2 * sigmoid(2 * x) - 1; }

}  // namespace ringfuse::kernels
