#pragma once

#include <ringfuse/core/dtype.hpp>

namespace ringfuse::comm {

/// How a mean is made of a sum that is rounded to the wire's type at every hop, as NCCL's is. Both divisions are in
/// fp32.
struct Division {
  float before = 1;  ///< A power of two, so that it rounds nothing.
  float after = 1;
};

/// fp16 has little range. Dividing by all of N first would cost log2(N) bits of it at the low end, and summing first as
/// many at the high end. About the root of N before the sum costs half of that at each end, and the loss scale finds
/// the middle.
constexpr Division split_division(int ranks, DType wire) {
  int before = 1;
  while (wire == DType::fp16 && before * before < ranks) before *= 2;
  return {static_cast<float>(before), static_cast<float>(ranks) / static_cast<float>(before)};
}

}  // namespace ringfuse::comm
