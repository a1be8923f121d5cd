#pragma once

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// x[..., inputs] times the transpose of weight[outputs, inputs], plus the optional bias[outputs].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);

}  // namespace ringfuse::ops
