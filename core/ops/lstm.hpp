#pragma once

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// One layer's, as in PyTorch: the gates are input, forget, candidate and output.
struct LstmWeights {
  Variable input;   ///< [4 * width, inputs].
  Variable hidden;  ///< [4 * width, width].
  Variable input_bias;
  Variable hidden_bias;
};

/// From x[batch, length, inputs] and a state of zeros, to each step's hidden state [batch, length, width].
Variable lstm(const Variable& x, const LstmWeights& weights);

/// The same as `lstm(embedding(ids, table), weights)`. Where the tokens outnumber the table's rows, it multiplies those
/// by the input weight instead.
Variable lstm(const Tensor& ids, const Variable& table, const LstmWeights& weights);

}  // namespace ringfuse::ops
