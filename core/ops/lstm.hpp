#pragma once

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// The weights of one LSTM layer, as in nn.LSTM: the gates are input, forget, candidate and output.
struct LstmWeights {
  Variable input;   ///< [4 * width, inputs].
  Variable hidden;  ///< [4 * width, width].
  Variable input_bias;
  Variable hidden_bias;
};

/// One LSTM layer, starting from a state of zeros. Maps x[batch, length, inputs] to each step's hidden state [batch,
/// length, width].
Variable lstm(const Variable& x, const LstmWeights& weights);

/// Equals `lstm(embedding(ids, table), weights)`. If there are more tokens than rows in the table, it saves work by
/// multiplying the table, not the tokens, by the input weight.
Variable lstm(const Tensor& ids, const Variable& table, const LstmWeights& weights);

}  // namespace ringfuse::ops
