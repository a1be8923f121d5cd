#pragma once

#include <ringfuse/core/cuda/executors.hpp>

// The LSTM, made of cuBLAS's products and the kernels below.

namespace ringfuse::cuda {

class DenseExecutor;

void execute(const Queue& queue, DenseExecutor& dense, const kernels::Lstm& lstm);
void execute(const Queue& queue, DenseExecutor& dense, const kernels::LstmGradient& gradient);

/// One step for all sequences. `products` is the hidden state times the weight, and is not read in the first step.
struct LstmStep {
  kernels::Lstm lstm;
  std::int64_t step = 0;
  const float* products = nullptr;
  float* cells = nullptr;   ///< [batch, width], running.
  kernels::Operand hidden;  ///< [batch, width]: a dense copy, for the next product.
};

/// One backward step for all sequences. `products` is the later step's gate gradient times the weight.
struct LstmGradientStep {
  kernels::LstmGradient gradient;
  std::int64_t step = 0;
  const float* products = nullptr;
  float* cell_gradients = nullptr;
  kernels::Operand gate_gradients;  ///< [batch, 4 * width].
};

void execute(const Queue& queue, const LstmStep& step);
void execute(const Queue& queue, const LstmGradientStep& step);

}  // namespace ringfuse::cuda
