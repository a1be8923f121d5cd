#include <algorithm>
#include <type_traits>

#include <ringfuse/core/cpu/blocks.hpp>
#include <ringfuse/core/half.hpp>

namespace ringfuse::cpu {
namespace {

/// From this length on, a row is worth a call of `widen` or `narrow`.
constexpr std::int64_t long_block_row = 16;

/// Calls `visit(pointer, decode, encode)`, with the functions from the stored type to `Value` and back.
template <class Value, class Visit>
void with_stored_type(Operand operand, const Visit& visit) {
  const auto cast = [](auto x) { return static_cast<Value>(x); };
  auto* halves = static_cast<std::uint16_t*>(operand.data);
  switch (operand.type) {
    case DType::fp32:
      return visit(static_cast<float*>(operand.data), cast, [](Value x) { return static_cast<float>(x); });
    case DType::fp16:
      return visit(
          halves, [](std::uint16_t x) { return fp16_to_float(x); },
          [](Value x) { return float_to_fp16(static_cast<float>(x)); });
    case DType::bf16:
      return visit(
          halves, [](std::uint16_t x) { return bf16_to_float(x); },
          [](Value x) { return float_to_bf16(static_cast<float>(x)); });
    case DType::uint8:
      return visit(static_cast<std::uint8_t*>(operand.data), cast,
                   [](Value x) { return kernels::saturated<std::uint8_t>(x); });
    case DType::int32:
      return visit(static_cast<std::int32_t*>(operand.data), cast,
                   [](Value x) { return kernels::saturated<std::int32_t>(x); });
    default:
      if constexpr (std::is_same_v<Value, double>) visit(static_cast<double*>(operand.data), cast, cast);
  }
}

template <class Value>
void read_one_by_one(StridedBlock block, Value* to) {
  with_stored_type<Value>(block.first, [=](const auto* from, auto decode, auto /*encode*/) {
    for (std::int64_t row = 0; row < block.rows; ++row) {
      for (std::int64_t i = 0; i < block.columns; ++i)
        to[row * block.columns + i] = decode(from[row * block.row_stride + i * block.column_stride]);
    }
  });
}

template <class Value>
void write_one_by_one(const Value* from, StridedBlock block) {
  with_stored_type<Value>(block.first, [=](auto* to, auto /*decode*/, auto encode) {
    for (std::int64_t row = 0; row < block.rows; ++row) {
      for (std::int64_t i = 0; i < block.columns; ++i)
        to[row * block.row_stride + i * block.column_stride] = encode(from[row * block.columns + i]);
    }
  });
}

/// Reads each row's one value, and spreads them from the last row back, so that none is overwritten too soon.
void read_constant_rows(Simd simd, const StridedBlock& block, float* to) {
  read_one_by_one({block.first, 1, block.rows, 0, block.row_stride}, to);
  vectorized(simd, [to, rows = block.rows, columns = block.columns] {
    for (std::int64_t row = rows - 1; row >= 0; --row) {
      const float value = to[row];
#pragma omp simd
      for (std::int64_t i = 0; i < columns; ++i) to[row * columns + i] = value;
    }
  });
}

}  // namespace

[[gnu::noinline]] const float* read_block(Simd simd, const StridedBlock& block, float* buffer) {
  if (block.is_dense()) return read_floats(simd, block.first, buffer, block.rows * block.columns);
  if (block.column_stride == 1 && block.columns >= long_block_row) {
    widen_rows(simd, block.first, block.row_stride, buffer, block.columns, block.rows, block.columns);
  } else if (block.column_stride == 0) {
    read_constant_rows(simd, block, buffer);
  } else {
    read_one_by_one(block, buffer);
  }
  return buffer;
}

[[gnu::noinline]] const double* read_block(Simd /*simd*/, const StridedBlock& block, double* buffer) {
  read_one_by_one(block, buffer);
  return buffer;
}

[[gnu::noinline]] void write_block(Simd simd, const float* values, const StridedBlock& block) {
  if (block.is_dense()) return write_floats(simd, values, block.first, block.rows * block.columns);
  if (block.column_stride != 1 || block.columns < long_block_row) return write_one_by_one(values, block);
  narrow_rows(simd, values, block.columns, block.first, block.row_stride, block.rows, block.columns);
}

[[gnu::noinline]] void write_block(Simd /*simd*/, const double* values, const StridedBlock& block) {
  write_one_by_one(values, block);
}

}  // namespace ringfuse::cpu
