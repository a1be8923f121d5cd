#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/elementwise.hpp>
#include <ringfuse/core/kernels/list.hpp>
#include <ringfuse/core/kernels/silu.hpp>

// Matrices are row-major, and dense unless they have strides.

namespace ringfuse::kernels {

/// The distances, in elements, between an operand's stored rows and between the matrices of its batch. A `row` of 0
/// means that both are dense. Otherwise a `matrix` of 0 repeats one matrix.
struct MatrixStrides {
  std::int64_t row = 0;
  std::int64_t matrix = 0;

  constexpr MatrixStrides or_dense(std::int64_t rows, std::int64_t columns, bool transposed) const {
    return row != 0 ? *this : MatrixStrides{transposed ? rows : columns, rows * columns};
  }
};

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
  Operand gelu_input{};             ///< Has the shape and type of `out`.
  double unpadded_fraction = 1;     ///< The multiplications on padding do not count as FLOPs.
  MatrixStrides given_a_strides{};  ///< Only a BatchedGemm may set these two.
  MatrixStrides given_b_strides{};

  MatrixStrides a_strides() const { return given_a_strides.or_dense(m, k, transpose_a); }
  MatrixStrides b_strides() const { return given_b_strides.or_dense(k, n, transpose_b); }
};

/// A product for each matrix of a batch, without a bias or an activation. `out` is dense.
struct BatchedGemm {
  Gemm first;
  std::int64_t batch = 0;

  /// The product for one matrix.
  Gemm operator[](std::int64_t index) const {
    Gemm gemm = first;
    gemm.a = first.a + index * first.a_strides().matrix;
    gemm.b = first.b + index * first.b_strides().matrix;
    gemm.out = first.out + index * first.m * first.n;
    return gemm;
  }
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

/// out[rows, columns] = silu(gate) * up. The rows of `gate` and of `up` are `stride` apart, a multiple of `columns`.
struct SwiGlu {
  Operand gate;
  Operand up;
  Operand out;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;

  static RINGFUSE_FORMULA float formula(float gate, float up) { return Silu()(gate) * up; }
};

/// The gradients are laid out as the inputs are.
struct SwiGluGradient {
  SwiGlu forward;
  Operand upstream;
  Operand gate_gradient;
  Operand up_gradient;

  static RINGFUSE_FORMULA float of_gate(float upstream, float gate, float up) {
    return SiluGradient()(upstream * up, gate);
  }
  static RINGFUSE_FORMULA float of_up(float upstream, float gate) { return upstream * Silu()(gate); }
};

using MatrixKernels = List<Gemm, BatchedGemm, ColumnSum, Transpose, SwiGlu, SwiGluGradient>;

}  // namespace ringfuse::kernels
