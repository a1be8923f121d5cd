#pragma once

#include <ringfuse/core/dtype.hpp>

namespace ringfuse::comm {

/// The divisors that are applied before and after NCCL's sum to make it an average. NCCL rounds the sum to the wire
/// type at every hop; both divisions are in fp32.
struct AverageDivisors {
  float before = 1;  ///< A power of two, so that dividing by it is exact.
  float after = 1;
};

/// fp16 has little range. Dividing by N first would lose log2(N) bits of it at the low end, and summing first as many
/// at the high end. Dividing by about sqrt(N) first loses half as many at each end, and loss scaling centres the
/// values.
constexpr AverageDivisors average_divisors(int ranks, DType wire) {
  int before = 1;
  while (wire == DType::fp16 && before * before < ranks) before *= 2;
  return {static_cast<float>(before), static_cast<float>(ranks) / static_cast<float>(before)};
}

}  // namespace ringfuse::comm
