#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/list.hpp>

// Matrices are dense and row-major.

namespace ringfuse::kernels {

/// out[m, n] = activation(a[m, k] b[k, n] + bias[n]), accumulated in fp32. `a`, `b` and `bias` share a type; `out` has
/// that type or is fp32. A transposed operand is stored with its two dimensions swapped.
struct Gemm {
  enum class Activation : std::uint8_t {
    none,
    relu,
    gelu,           ///< Also writes `gelu_input`.
    gelu_gradient,  ///< Multiplies by GELU's slope at `gelu_input`. It takes no bias.
  };

  Operand a;
  Operand b;
  Operand out;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  Operand bias{};  ///< Optional.
  Activation activation = Activation::none;
  Operand gelu_input{};          ///< Has the shape and type of `out`.
  double unpadded_fraction = 1;  ///< The multiplications on padding do not count as FLOPs.
};

/// For a back end that does not fuse GELU: calls `run` on the plain product, and then on the GELU kernel.
template <class Run>
void run_with_unfused_gelu(Gemm gemm, const Run& run) {
  const Gemm whole = gemm;
  const bool is_forward = whole.activation == Gemm::Activation::gelu;
  gemm.activation = Gemm::Activation::none;
  gemm.gelu_input = {};
  if (is_forward) gemm.out = whole.gelu_input;
  run(gemm);
  if (is_forward) return run(Unary<Gelu>{whole.gelu_input, whole.out, whole.m * whole.n});
  run(Binary<GeluGradient>{whole.out, whole.gelu_input, whole.out, whole.m * whole.n});
}

/// out[c] = factor * (the sum over r of in[r, c]), added in an order that never varies.
struct ColumnSum {
  Operand in;
  Operand out;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  float factor = 1;
};

/// out[b, c, r] = in[b, r, c].
struct Transpose {
  Operand in;
  Operand out;
  std::int64_t batch = 0;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

using MatrixKernels = List<Gemm, ColumnSum, Transpose>;

}  // namespace ringfuse::kernels
