#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::kernels {

/// Decides which values dropout keeps, from their indices alone. So backward needs no stored mask, and a batch may be
/// split in any way.
struct DropoutMask {
  float rate = 0;
  Random random{0};
  std::int64_t first = 0;  ///< The index of this tensor's first value in the global batch.

  RINGFUSE_FORMULA float factor(std::int64_t index) const {
    return random.uniform(first + index) < rate ? 0.0F : 1 / (1 - rate);
  }
};

/// out[i] = in[i] * mask.factor(i). It is its own gradient.
struct Dropout {
  Operand in;
  Operand out;
  std::int64_t count = 0;
  DropoutMask mask;
};

}  // namespace ringfuse::kernels
