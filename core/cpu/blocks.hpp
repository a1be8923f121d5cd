#pragma once

#include <algorithm>
#include <cstdint>

#include <ringfuse/core/cpu/convert.hpp>
#include <ringfuse/core/kernels/general.hpp>
#include <ringfuse/core/shape.hpp>

// The general kernels work on blocks of strided operands, which they widen to dense floats, or doubles if exact.

namespace ringfuse::cpu {

struct StridedBlock {
  Operand first;
  std::int64_t rows = 1;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  bool is_dense() const { return (column_stride == 1 || columns == 1) && (rows == 1 || row_stride == columns); }
};

/// Memory that a later block will use. The arithmetic on this block asks for it line by line, so that the two overlap:
/// the processor's own prefetcher stops while a kernel works on its buffers.
struct Prefetcher {
  const char* first = nullptr;
  std::int64_t element_bytes = 0;

  Prefetcher() = default;

  /// `row_size` is that of the whole operand. If its rows have gaps, the next row is the better guess.
  Prefetcher(const StridedBlock& block, std::int64_t row_size) : first(static_cast<const char*>(block.first.data)) {
    constexpr std::int64_t distance = 4096;
    if (!block.is_dense()) return;
    element_bytes = size_of(block.first.type);
    const bool goes_on = block.row_stride == row_size || row_size * element_bytes > 4 * distance;
    first += goes_on ? distance : block.row_stride * element_bytes;
  }

  void fetch(std::int64_t element) const { __builtin_prefetch(first + element * element_bytes); }
};

/// The block's values, row after row: the operand itself, or `buffer` filled with them.
const float* read_block(Simd simd, const StridedBlock& block, float* buffer);
const double* read_block(Simd simd, const StridedBlock& block, double* buffer);

void write_block(Simd simd, const float* values, const StridedBlock& block);
void write_block(Simd simd, const double* values, const StridedBlock& block);

/// The first element of the matrix with this number, where the two innermost dimensions make a matrix.
inline Operand matrix_at(const kernels::Extents& extents, const kernels::StridedOperand& operand, std::int64_t number) {
  std::int64_t offset = 0;
  for (int dim = 2; dim < extents.rank; number /= extents.sizes[dim++])
    offset += number % extents.sizes[dim] * operand.strides[dim];
  return operand.first + offset;
}

/// Cuts each matrix of the extents into blocks, and numbers them all.
struct BlockGrid {
  std::int64_t rows = 1;
  std::int64_t columns = 1;

  std::int64_t count(const kernels::Extents& extents) const {
    return divide_up(extents.sizes[0], columns) * divide_up(extents.sizes[1], rows) * extents.count(2);
  }

  /// Calls `work(rows, columns)` on the blocks with these numbers, and `enter(matrix)` before each matrix's first.
  template <class Enter, class Work>
  void for_each(const kernels::Extents& extents, Range numbers, const Enter& enter, const Work& work) const {
    const std::int64_t across = divide_up(extents.sizes[0], columns);
    const std::int64_t down = divide_up(extents.sizes[1], rows);
    std::int64_t left = numbers.begin % across * columns;
    std::int64_t top = numbers.begin / across % down * rows;
    std::int64_t matrix = numbers.begin / across / down;
    for (std::int64_t done = 0; done < numbers.size; ++done) {
      if (done == 0 || (left == 0 && top == 0)) enter(matrix++);
      work(Range{top, std::min(rows, extents.sizes[1] - top)}, Range{left, std::min(columns, extents.sizes[0] - left)});
      left += columns;
      if (left < extents.sizes[0]) continue;
      left = 0;
      top = top + rows < extents.sizes[1] ? top + rows : 0;
    }
  }
};

}  // namespace ringfuse::cpu
