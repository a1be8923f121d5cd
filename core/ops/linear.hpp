#pragma once

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// As F.linear: x[..., inputs] times the transpose of weight[outputs, inputs], plus the optional bias[outputs].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);

/// Like `linear`, but with weight[inputs, outputs], as GPT-2's weights are stored.
Variable project(const Variable& x, const Variable& weight, const Variable& bias = {});

/// The arguments of `project`.
struct Projection {
  Variable weight;
  Variable bias{};
};

/// project(gelu(project(input, first)), second). A GPU applies GELU and its gradient inside the products.
Variable gelu_mlp(const Variable& input, const Projection& first, const Projection& second);

}  // namespace ringfuse::ops
