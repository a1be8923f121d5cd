#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/math.hpp>
#include <ringfuse/core/kernels/operand.hpp>

// The recurrence of one LSTM layer over whole sequences, from a state of zeros. All operands have one type.

namespace ringfuse::kernels {

/// The four gates of one hidden unit, in PyTorch's order.
struct LstmGates {
  float input;
  float forget;
  float candidate;
  float output;

  RINGFUSE_FORMULA LstmGates activated() const {
    return {sigmoid(input), sigmoid(forget), hyperbolic_tangent(candidate), sigmoid(output)};
  }

  /// For activated gates. Updates the cell, and returns the hidden value.
  RINGFUSE_FORMULA float advance(float& cell) const {
    cell = forget * cell + input * candidate;
    return output * hyperbolic_tangent(cell);
  }

  /// The gradient of the gates before their activations. `cell_gradient` comes in as the gradient of `cell` from later
  /// steps, and goes out as that of `cell_before`.
  RINGFUSE_FORMULA LstmGates gradient(float cell_before, float cell, float hidden_gradient,
                                      float& cell_gradient) const {
    const float tanh_cell = hyperbolic_tangent(cell);
    const float total = cell_gradient + hidden_gradient * output * (1 - tanh_cell * tanh_cell);
    cell_gradient = total * forget;
    return {total * candidate * input * (1 - input), total * cell_before * forget * (1 - forget),
            total * input * (1 - candidate * candidate), hidden_gradient * tanh_cell * output * (1 - output)};
  }
};

/// The LSTM's forward pass. The running cell state is fp32; `cells` keeps a rounded copy for backward.
struct Lstm {
  std::int64_t batch = 0;
  std::int64_t length = 0;
  std::int64_t width = 0;
  Operand gates;                ///< [batch, length, 4, width]. In: x times W_ih. Out: the activated gates.
  Operand weight;               ///< [4 * width, width].
  const float* bias = nullptr;  ///< [4 * width]; backward does not read it.
  Operand cells;                ///< [batch, length, width], as is `hidden`.
  Operand hidden;
};

/// Replaces `forward.gates` with their gradient. `hidden_before` receives each step's incoming hidden state: with it
/// the weight's gradient is one product.
struct LstmGradient {
  Lstm forward;
  Operand upstream;
  Operand hidden_before;
};

using LstmKernels = List<Lstm, LstmGradient>;

}  // namespace ringfuse::kernels
