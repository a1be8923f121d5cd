#pragma once

#include <cstdint>

#include <ringfuse/core/kernels/operand.hpp>
#include <ringfuse/core/simd.hpp>

// The CPU has no 16-bit arithmetic to speak of, so kernels widen a piece that fits in cache, work on it in fp32, and
// round it once. fp32 operands are used where they lie.

namespace ringfuse::cpu {

using kernels::Operand;

void widen(Simd simd, Operand from, float* to, std::int64_t count);
void narrow(Simd simd, const float* from, Operand to, std::int64_t count);

/// Like `widen` and `narrow`, for the short rows of a matrix. Strides count elements.
void widen_rows(Simd simd, Operand from, std::int64_t from_stride, float* to, std::int64_t to_stride, std::int64_t rows,
                std::int64_t columns);
void narrow_rows(Simd simd, const float* from, std::int64_t from_stride, Operand to, std::int64_t to_stride,
                 std::int64_t rows, std::int64_t columns);

/// The operand's values in fp32: the operand itself, or `buffer` filled with them.
inline const float* read_floats(Simd simd, Operand from, float* buffer, std::int64_t count) {
  if (from.type == DType::fp32) return static_cast<const float*>(from.data);
  widen(simd, from, buffer, count);
  return buffer;
}

/// Where to compute values that `write_floats` will store: the operand itself, or `buffer`.
inline float* place_for(Operand to, float* buffer) {
  return to.type == DType::fp32 ? static_cast<float*>(to.data) : buffer;
}

inline void write_floats(Simd simd, const float* values, Operand to, std::int64_t count) {
  if (values != to.data) narrow(simd, values, to, count);
}

}  // namespace ringfuse::cpu
