#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>
#include <ringfuse/core/simd.hpp>

// Products of an fp32 vector and a dense matrix of any floating type. The matrix comes from memory, so it is read once,
// and widened in registers.

namespace ringfuse::cpu {

struct MatrixVector {
  kernels::Operand matrix;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  const float* vector = nullptr;
  float* out = nullptr;
};

/// out[r] = the sum over c of matrix[r, c] * vector[c]. A row's result does not depend on the other rows.
void dot_rows(Simd simd, const MatrixVector& product);

/// out[c] = the sum over r of vector[r] * matrix[r, c].
void sum_scaled_rows(Simd simd, const MatrixVector& product);

}  // namespace ringfuse::cpu
