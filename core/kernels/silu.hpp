#pragma once

#include <ringfuse/core/kernels/math.hpp>

namespace ringfuse::kernels {

struct Silu {
  RINGFUSE_FORMULA float operator()(float x) const { return x * sigmoid(x); }
};

struct SiluGradient {
  RINGFUSE_FORMULA float operator()(float gradient, float x) const {
    const float gate = sigmoid(x);
    return gradient * gate * (1 + x * (1 - gate));
  }
};

}  // namespace ringfuse::kernels
