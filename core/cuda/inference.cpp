#include <algorithm>

#include <ringfuse/core/cuda/dense.hpp>
#include <ringfuse/core/cuda/inference.hpp>
#include <ringfuse/core/cuda/staged.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse::cuda {
namespace {

void multiply_prompt(const Queue& queue, DenseExecutor& dense, const kernels::InferenceLinear& linear) {
  const std::int64_t count = linear.rows * linear.inputs;
  const Scratch in(queue, count, linear.weight.type);
  const kernels::Operand out{linear.out};
  execute(queue, kernels::Convert{{const_cast<float*>(linear.in)}, in.operand, count});
  dense.run(queue, kernels::Gemm{in.operand, linear.weight, out, linear.rows, linear.outputs, linear.inputs,
                                 /*transpose_a=*/false, /*transpose_b=*/linear.is_outputs_first});
  if (linear.bias != nullptr)
    execute(queue, Epilogue{out, {const_cast<float*>(linear.bias)}, out, linear.rows, linear.outputs});
}

}  // namespace

void execute(const Queue& queue, DenseExecutor& dense, const kernels::InferenceLinear& linear) {
  if (linear.rows != 1) return multiply_prompt(queue, dense, linear);
  if (linear.is_outputs_first) return execute(queue, RowDots{linear});
  const std::int64_t bands = std::max<std::int64_t>(1, divide_up(linear.inputs, BandSums::band_size));
  const Scratch sums(queue, bands * linear.outputs, DType::fp32);
  execute(queue, BandSums{linear, bands, sums.floats()});
  execute(queue, kernels::ColumnSum{sums.operand, {linear.out}, bands, linear.outputs});
}

}  // namespace ringfuse::cuda
