#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>

// Matrices are dense and row-major.

namespace ringfuse::kernels {

/// out[m, n] = a[m, k] b[k, n] + bias[n], then ReLU if asked, accumulated in fp32. `a`, `b` and `bias` share a type;
/// `out` has that type or is fp32. A transposed operand is stored with its two dimensions swapped.
struct Gemm {
  Operand a;
  Operand b;
  Operand out;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  Operand bias{};  ///< Optional.
  bool relu = false;
};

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

}  // namespace ringfuse::kernels
