#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/lstm.hpp>
#include <ringfuse/core/cuda/staged.hpp>

namespace ringfuse::cuda {

using kernels::Gemm;

void execute(const Queue& queue, DenseExecutor& dense, const kernels::Lstm& lstm) {
  const Scratch products(queue, lstm.batch * 4 * lstm.width, DType::fp32);
  const Scratch cells(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch hidden(queue, lstm.batch * lstm.width, lstm.weight.type);
  for (std::int64_t step = 0; step < lstm.length; ++step) {
    if (step > 0) {
      dense.run(queue, Gemm{hidden.operand, lstm.weight, products.operand, lstm.batch, 4 * lstm.width, lstm.width,
                            /*transpose_a=*/false, /*transpose_b=*/true});
    }
    execute(queue, LstmStep{lstm, step, products.floats(), cells.floats(), hidden.operand});
  }
}

void execute(const Queue& queue, DenseExecutor& dense, const kernels::LstmGradient& gradient) {
  const kernels::Lstm& lstm = gradient.forward;
  const Scratch products(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch grad_cells(queue, lstm.batch * lstm.width, DType::fp32);
  const Scratch grad_gates(queue, lstm.batch * 4 * lstm.width, lstm.weight.type);
  for (std::int64_t step = lstm.length - 1; step >= 0; --step) {
    execute(queue, LstmGradientStep{gradient, step, products.floats(), grad_cells.floats(), grad_gates.operand});
    if (step > 0)
      dense.run(queue, Gemm{grad_gates.operand, lstm.weight, products.operand, lstm.batch, lstm.width, 4 * lstm.width});
  }
}

}  // namespace ringfuse::cuda
