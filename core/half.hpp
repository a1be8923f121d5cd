#pragma once

#include <bit>
#include <cstdint>

// Portable conversions between fp32 and the 16-bit types. They round to nearest even, keep fp16's subnormals even when
// the processor flushes fp32's, and give the bits that the x86 F16C instructions give.

namespace ringfuse {

constexpr float fp16_to_float(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16U;
  const std::uint32_t magnitude = half & 0x7FFFU;
  std::uint32_t bits = (magnitude << 13U) + (112U << 23U);
  if (magnitude < 0x0400U) bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7C00U) bits |= 0x7F800000U;
  if (magnitude > 0x7C00U) bits |= 0x00400000U;
  return std::bit_cast<float>(sign | bits);
}

constexpr std::uint16_t float_to_fp16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  std::uint32_t half = (magnitude - (112U << 23U) + 0x0FFFU + ((magnitude >> 13U) & 1U)) >> 13U;
  if (magnitude < (113U << 23U)) {
    // The last place of 0.5 is 2^-24, so the addition rounds to a whole number of subnormal steps.
    half = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  }
  if (magnitude >= (143U << 23U)) half = 0x7C00U;
  if (magnitude > 0x7F800000U) half = 0x7E00U | ((magnitude >> 13U) & 0x03FFU);
  return static_cast<std::uint16_t>(((bits >> 16U) & 0x8000U) | half);
}

constexpr float bf16_to_float(std::uint16_t half) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(half) << 16U);
}

constexpr std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<std::uint16_t>((is_nan ? bits | 0x00400000U : bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

}  // namespace ringfuse
