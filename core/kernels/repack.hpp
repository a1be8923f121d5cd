#pragma once

#include <cstdint>
#include <span>

#include <ringfuse/core/kernels/operand.hpp>

namespace ringfuse::kernels {

/// x / divisor * factor, in the arithmetic of x's family: fp32 for the floating types, fp64, or 64-bit integers.
struct Scale {
  double factor = 1;
  double divisor = 1;

  bool operator==(const Scale&) const = default;

  RINGFUSE_FORMULA float operator()(float x) const {
    return x / static_cast<float>(divisor) * static_cast<float>(factor);
  }
  RINGFUSE_FORMULA double operator()(double x) const { return x / divisor * factor; }

  /// The division and the multiplication each round toward zero, as in Horovod.
  RINGFUSE_FORMULA std::int64_t operator()(std::int64_t x) const {
    const auto whole = static_cast<std::int64_t>(divisor);
    if (whole != 1) x /= whole;
    if (factor == 1) return x;
    const double product = static_cast<double>(x) * factor;
    if (product >= 0x1p63) return INT64_MAX;
    return product <= -0x1p63 ? INT64_MIN : static_cast<std::int64_t>(product);
  }
};

/// Packs or unpacks a fusion buffer: scales and copies many arrays in one launch, and may convert them to another type
/// of their family. Integers wrap.
struct Repack {
  struct Piece {
    const void* from = nullptr;
    void* to = nullptr;  ///< May be `from` if the types are alike.
    std::int64_t count = 0;
  };

  std::span<const Piece> pieces;  ///< In host memory, which only the launch itself reads.
  DType from = DType::fp32;
  DType to = DType::fp32;
  Scale scale;
};

}  // namespace ringfuse::kernels
