#include <array>
#include <cstring>

#include <ringfuse/core/cpu/blocks.hpp>
#include <ringfuse/core/cpu/general_executors.hpp>

namespace ringfuse::cpu {
namespace {

constexpr std::int64_t copy_tile_side = 64;

/// A matrix of elements that are moved as unsigned integers, which keeps every bit.
template <class Bits>
struct BitMatrix {
  char* first;
  std::int64_t row_stride;
  std::int64_t column_stride;

  BitMatrix(Operand matrix, const kernels::StridedOperand& operand, Range rows, Range columns)
      : first(static_cast<char*>(matrix.data)), row_stride(operand.strides[1]), column_stride(operand.strides[0]) {
    first = at(rows.begin, columns.begin);
  }

  char* at(std::int64_t row, std::int64_t column) const {
    return first + (row * row_stride + column * column_stride) * std::int64_t{sizeof(Bits)};
  }
};

template <class Bits>
void copy_rows(BitMatrix<Bits> from, BitMatrix<Bits> to, std::int64_t rows, std::int64_t columns) {
  const bool is_long_and_dense = from.column_stride == 1 && to.column_stride == 1 && columns >= 8;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (is_long_and_dense) {
      std::memcpy(to.at(row, 0), from.at(row, 0), columns * sizeof(Bits));
    } else {
      for (std::int64_t i = 0; i < columns; ++i) std::memcpy(to.at(row, i), from.at(row, i), sizeof(Bits));
    }
  }
}

template <class Bits>
struct alignas(64) CopyTile : std::array<Bits, copy_tile_side * copy_tile_side> {};

/// Interleaves the two halves, which rotates the bits of each element's index by one. Six of these swap row and column,
/// and each vectorises well.
template <class Bits>
void interleave_halves(const CopyTile<Bits>& from, CopyTile<Bits>& to) {
  constexpr std::size_t half = copy_tile_side * copy_tile_side / 2;
#pragma omp simd
  for (std::size_t i = 0; i < half; ++i) {
    to[2 * i] = from[i];
    to[2 * i + 1] = from[half + i];
  }
}

/// Goes through a dense tile: rows whose distance is a power of two would evict each other from the cache.
template <class Bits>
void copy_transposed(Simd simd, BitMatrix<Bits> from, BitMatrix<Bits> to, std::int64_t rows, std::int64_t columns) {
  CopyTile<Bits> tile;
  CopyTile<Bits> other;
  if (rows < copy_tile_side || columns < copy_tile_side) tile.fill(0);
  for (std::int64_t i = 0; i < columns; ++i) std::memcpy(&tile[i * copy_tile_side], from.at(0, i), rows * sizeof(Bits));
  vectorized(simd, [&] {
#pragma GCC unroll 1
    for (int twice = 0; twice < 3; ++twice) {
      interleave_halves(tile, other);
      interleave_halves(other, tile);
    }
  });
  for (std::int64_t row = 0; row < rows; ++row)
    std::memcpy(to.at(row, 0), &tile[row * copy_tile_side], columns * sizeof(Bits));
}

template <class Bits>
[[gnu::noinline]] void copy_blocks(Simd simd, const kernels::StridedCopy& copy, BlockGrid grid, Range numbers) {
  Operand from_matrix;
  Operand to_matrix;
  const auto enter = [&](std::int64_t matrix) {
    from_matrix = matrix_at(copy.extents, copy.from, matrix);
    to_matrix = matrix_at(copy.extents, copy.to, matrix);
  };
  grid.for_each(copy.extents, numbers, enter, [&](Range rows, Range columns) {
    const BitMatrix<Bits> from(from_matrix, copy.from, rows, columns);
    const BitMatrix<Bits> to(to_matrix, copy.to, rows, columns);
    // A tile that is mostly empty is not worth its shuffles.
    if (copy.transposes() && rows.size * columns.size >= 1024)
      return copy_transposed(simd, from, to, rows.size, columns.size);
    copy_rows(from, to, rows.size, columns.size);
  });
}

}  // namespace

void execute(const Team& team, const kernels::StridedCopy& copy) {
  constexpr std::int64_t block_size = 16384;
  const std::int64_t columns = std::min(copy.extents.sizes[0], copy.transposes() ? copy_tile_side : block_size);
  const BlockGrid grid{std::min(copy.extents.sizes[1], copy.transposes() ? copy_tile_side : block_size / columns),
                       columns};
  team.parallel_for(grid.count(copy.extents), grid.rows * grid.columns, [&](Range numbers) {
    const std::int64_t bytes = size_of(copy.to.first.type);
    if (bytes == 1) return copy_blocks<std::uint8_t>(team.simd, copy, grid, numbers);
    if (bytes == 2) return copy_blocks<std::uint16_t>(team.simd, copy, grid, numbers);
    copy_blocks<std::uint32_t>(team.simd, copy, grid, numbers);
  });
}

}  // namespace ringfuse::cpu
