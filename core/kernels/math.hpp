#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include <ringfuse/core/formula.hpp>

// Scalar functions that vectorise and have the same bits on every host.
namespace ringfuse::kernels {

/// e^x to two units in the last place; 0 below -87.7, infinity above 88.4, and NaN for NaN. The C library's does not
/// vectorise, and differs between hosts. On x86, call it within `cpu::vectorized`, or each fmaf is a function call.
RINGFUSE_FORMULA float exponential(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  // Adding this rounds to a whole number, and leaves that, with the exponent's bias, in the lowest bits.
  constexpr float shifter = 0x1.8p23F + 127;
  const float shifted = fmaf(x, 1.44269504F, shifter);
  const float halvings = shifted - shifter;
  const float r = fmaf(halvings, 2.12194440e-4F, fmaf(halvings, -0.693359375F, x));  // ln 2, in two parts.
  const float high = fmaf(r, fmaf(r, fmaf(r, 0.00138146F, 0.00836871F), 0.04166839F), 0.16666521F);
  const float series = fmaf(r, fmaf(r, fmaf(r, high, 0.49999994F), 1), 1);
  std::uint32_t bits = 0;
  std::memcpy(&bits, &shifted, sizeof bits);
  bits <<= 23U;
  float power = 0;
  std::memcpy(&power, &bits, sizeof power);
  // The limits are applied last, so that the arithmetic need not wait for them.
  const float unless_small = x > 89.0F ? INFINITY : series * power;
  return x < -88.0F ? 0.0F : unless_small;
#endif
}

RINGFUSE_FORMULA float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

/// tanh, with an absolute error of about 1e-7.
RINGFUSE_FORMULA float hyperbolic_tangent(float x) { return 2 * sigmoid(2 * x) - 1; }

/// e^x - 1, without the loss of digits near 0.
RINGFUSE_FORMULA float exponential_minus_one(float x) {
  const float high = 1.0F / 120 + x * (1.0F / 720 + x * (1.0F / 5040 + x * (1.0F / 40320)));
  const float series = x + x * x * (0.5F + x * (1.0F / 6 + x * (1.0F / 24 + x * high)));
  return fabsf(x) < 0.5F ? series : exponential(x) - 1;
}

/// The natural logarithm, to two units in the last place.
RINGFUSE_FORMULA float logarithm(float x) {
#ifdef __CUDA_ARCH__
  return logf(x);
#else
  const bool is_subnormal = x < 0x1p-126F;
  const float normal = is_subnormal ? x * 0x1p23F : x;
  std::uint32_t bits = 0;
  std::memcpy(&bits, &normal, sizeof bits);
  // x = 2^power * m, with m from sqrt(1/2) to sqrt(2). Then log(m) = 2 atanh(s), with s = (m - 1) / (m + 1).
  const std::int32_t exponent = static_cast<std::int32_t>(bits - 0x3F3504F3U) >> 23;
  bits -= static_cast<std::uint32_t>(exponent) << 23U;
  float m = 0;
  std::memcpy(&m, &bits, sizeof m);
  const float power = static_cast<float>(exponent) - (is_subnormal ? 23.0F : 0.0F);
  const float s = (m - 1) / (m + 1);
  const float z = s * s;
  const float rest = z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
  const float result = power * 0.693359375F + ((m - 1) - (s * ((m - 1) - rest) + power * 2.12194440e-4F));
  const float if_positive = x < INFINITY ? result : x;
  const float if_not_zero = x < 0 ? NAN : if_positive;
  return x == 0 ? -INFINITY : if_not_zero;
#endif
}

/// log(1 + x), without the loss of digits near 0.
RINGFUSE_FORMULA float logarithm_of_one_plus(float x) {
  const float sum = 1 + x;
  const float rounding = (x - (sum - 1)) / sum;
  return logarithm(sum) + (std::isnan(rounding) ? 0.0F : rounding);
}

/// erfc(x) / e^(-x^2) for x >= 0: a minimax fit, with a relative error of 3e-7 up to x = 10.
RINGFUSE_FORMULA float scaled_error_complement(float x) {
  const float t = 1 / (1 + 0.45F * x);
  const float high = 0.0405652758F + t * (0.208586542F + t * (-0.240151566F + t * 0.0668454804F));
  return t * (0.253909409F + t * (0.253628496F + t * (0.228127968F + t * (0.1884887F + t * high))));
}

RINGFUSE_FORMULA float error_function(float x) {
  const float z = x * x;
  const float series = 1 - z * (1.0F / 3 - z * (1.0F / 10 - z * (1.0F / 42 - z * (1.0F / 216 - z * (1.0F / 1320)))));
  const float magnitude = 1 - scaled_error_complement(fabsf(x)) * exponential(-z);
  return z < 0.25F ? 1.12837917F * x * series : copysignf(magnitude, x);
}

/// The standard normal distribution at a point.
struct NormalDistribution {
  float density;
  float cumulative;

  RINGFUSE_FORMULA explicit NormalDistribution(float x) {
    const float bell = exponential(-0.5F * x * x);
    const float tail = 0.5F * scaled_error_complement(0.707106781F * fabsf(x)) * bell;
    density = 0.398942280F * bell;
    cumulative = x < 0 ? tail : 1 - tail;
  }
};

/// sin(x + 2 pi `turns`), for any x.
RINGFUSE_FORMULA float shifted_sine(float x, double turns) {
  // 1 / (2 pi) comes in parts of 29 bits, so that each product is exact, and whole turns drop out of it.
  const auto fraction = [x](double part) { return x * part - rint(x * part); };
  turns += fraction(0x1.45f306dp-3) + fraction(0x1.9391054p-32) + fraction(0x1.4fe13abp-61) +
           fraction(0x1.d1f534dp-90) + fraction(0x1.b81b6c5p-119) + fraction(0x1.5993c4p-150);
  const double half_turns = rint(2 * turns);
  const double sign = 1 - 4 * fabs(half_turns / 2 - rint(half_turns / 2));
  const auto r = static_cast<float>((2 * turns - half_turns) * sign * 3.141592653589793);
  const float z = r * r;
  const float high = 1.0F / 362880 - z * (1.0F / 39916800 - z * (1.0F / 6227020800.0F));
  const float series = r - r * z * (1.0F / 6 - z * (1.0F / 120 - z * (1.0F / 5040 - z * high)));
  return fabsf(series) > 1 ? copysignf(1, series) : series;
}

RINGFUSE_FORMULA float sine(float x) {
#ifdef __CUDA_ARCH__
  return sinf(x);
#else
  return shifted_sine(x, 0);
#endif
}

RINGFUSE_FORMULA float cosine(float x) {
#ifdef __CUDA_ARCH__
  return cosf(x);
#else
  return shifted_sine(x, 0.25);
#endif
}

}  // namespace ringfuse::kernels
