#pragma once

#include <vector>

#include <ringfuse/core/ops/elementwise.hpp>

namespace ringfuse::ops {

/// As F.linear: x[..., inputs] times the transpose of weight[outputs, inputs], plus the optional bias[outputs].
Variable linear(const Variable& x, const Variable& weight, const Variable& bias = {},
                Activation activation = Activation::none);

/// Several linear layers on one input, as one product. Their results lie side by side in the last dimension, as
/// `attention` and `swiglu` read them. `biases` is empty or has an entry for each weight, which may be absent.
Variable merged_linear(const Variable& x, const std::vector<Variable>& weights,
                       const std::vector<Variable>& biases = {});

/// As torch.matmul: the product of the last two dimensions, with the others broadcast. A 1-D `a` is a row, and a 1-D
/// `b` a column. Transposed and sliced operands are usually read in place.
Variable matmul(const Variable& a, const Variable& b);

/// Like `linear`, but with weight[inputs, outputs], as GPT-2's weights are stored.
Variable project(const Variable& x, const Variable& weight, const Variable& bias = {});

/// The arguments of `project`.
struct Projection {
  Variable weight;
  Variable bias{};
};

/// project(gelu(project(input, first)), second). GELU and its gradient are applied inside the products.
Variable gelu_mlp(const Variable& input, const Projection& first, const Projection& second);

/// silu(gate) * up, in one pass. The two must have one shape.
Variable swiglu(const Variable& gate, const Variable& up);

/// The same, with the gate in the first half of the last dimension and `up` in the second.
Variable swiglu(const Variable& gate_and_up);

}  // namespace ringfuse::ops
