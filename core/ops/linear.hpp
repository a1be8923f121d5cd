#pragma once

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// x[..., inputs] times the transpose of weight[outputs, inputs], plus the optional bias[outputs].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);

/// The same with weight[inputs, outputs], as GPT-2's are stored.
Variable project(const Variable& x, const Variable& weight, const Variable& bias = {});

}  // namespace ringfuse::ops
