#pragma once

#include <ringfuse/core/cuda/executors.hpp>

// Attention and the LSTM, made of cuBLAS's products and the kernels below.

namespace ringfuse::cuda {

class DenseExecutor;

void execute(const Queue& queue, DenseExecutor& dense, const kernels::Attention& attention);
void execute(const Queue& queue, DenseExecutor& dense, const kernels::AttentionGradient& gradient);
void execute(const Queue& queue, DenseExecutor& dense, const kernels::Lstm& lstm);
void execute(const Queue& queue, DenseExecutor& dense, const kernels::LstmGradient& gradient);

/// Some heads, counted over all sequences. Their matrices are padded with zeros to multiples of 8, for tensor cores.
struct Heads {
  kernels::Attention attention;
  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t length = 0;  ///< Padded, as the next.
  std::int64_t size = 0;
};

/// Copies between `tokens` [batch, length, parts, heads, head_size] and `matrices` [count, length, size]. `tokens`
/// points at the part.
struct HeadCopy {
  Heads heads;
  kernels::Operand tokens;
  std::int64_t parts = 1;
  kernels::Operand matrices;
  bool to_matrices = true;
};

/// From unscaled scores [count, length, length] to weights after dropout. Without `weight_gradients` it notes the log
/// sums; with them it uses those, and also gives the unscaled scores' gradient.
struct CausalSoftmax {
  Heads heads;
  const float* scores = nullptr;
  kernels::Operand weights;
  const float* weight_gradients = nullptr;
  kernels::Operand score_gradients{};
};

/// One step for all sequences. `products` is the hidden state times the weight, and is not read in the first step.
struct LstmStep {
  kernels::Lstm lstm;
  std::int64_t step = 0;
  const float* products = nullptr;
  float* cells = nullptr;   ///< [batch, width], running.
  kernels::Operand hidden;  ///< [batch, width]: a dense copy, for the next product.
};

/// The same backwards. `products` is the later step's gate gradient times the weight.
struct LstmGradientStep {
  kernels::LstmGradient gradient;
  std::int64_t step = 0;
  const float* products = nullptr;
  float* cell_gradients = nullptr;
  kernels::Operand gate_gradients;  ///< [batch, 4 * width].
};

void execute(const Queue& queue, const HeadCopy& copy);
void execute(const Queue& queue, const CausalSoftmax& softmax);
void execute(const Queue& queue, const LstmStep& step);
void execute(const Queue& queue, const LstmGradientStep& step);

}  // namespace ringfuse::cuda
