#include <algorithm>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

/// Adding blocks of rows first keeps the rounding error of a long column small.
constexpr std::int64_t rows_in_a_block = 256;

void sum_columns(Simd simd, const kernels::ColumnSum& sum, Range columns) {
  Tile buffer;
  Tile block_total;
  Tile total;
  std::fill_n(total.begin(), columns.size, 0.0F);
  for_each_piece({0, sum.rows}, rows_in_a_block, [&](Range block) {
    std::fill_n(block_total.begin(), columns.size, 0.0F);
    for (std::int64_t row = block.begin; row < block.end(); ++row) {
      const float* in = read_floats(simd, sum.in + (row * sum.columns + columns.begin), buffer.data(), columns.size);
#pragma omp simd
      for (std::int64_t i = 0; i < columns.size; ++i) block_total[i] += in[i];
    }
    for (std::int64_t i = 0; i < columns.size; ++i) total[i] += block_total[i];
  });
  for (std::int64_t i = 0; i < columns.size; ++i) total[i] *= sum.factor;
  narrow(simd, total.data(), sum.out + columns.begin, columns.size);
}

/// Transposes a block of one matrix, small enough that both of its sides stay in cache.
constexpr std::int64_t block_side = 64;

void transpose_block(Simd simd, const kernels::Transpose& transpose, std::int64_t start, Range rows, Range columns) {
  alignas(64) std::array<float, block_side * block_side> block;
  Tile buffer;
  for (std::int64_t r = 0; r < rows.size; ++r) {
    const Operand in = transpose.in + (start + (rows.begin + r) * transpose.columns + columns.begin);
    widen(simd, in, &block[r * block_side], columns.size);
  }
  for (std::int64_t c = 0; c < columns.size; ++c) {
    const Operand to = transpose.out + (start + (columns.begin + c) * transpose.rows + rows.begin);
    float* out = place_for(to, buffer.data());
    for (std::int64_t r = 0; r < rows.size; ++r) out[r] = block[r * block_side + c];
    write_floats(simd, out, to, rows.size);
  }
}

}  // namespace

void execute(const Team& team, const kernels::ColumnSum& sum) {
  team.share(sum.columns, sum.rows, [&](Range part) {
    for_each_piece(part, tile_size, [&](Range columns) { sum_columns(team.simd, sum, columns); });
  });
}

void execute(const Team& team, const kernels::Transpose& transpose) {
  const std::int64_t size = transpose.rows * transpose.columns;
  team.share(transpose.batch, size, [&](Range part) {
    for (std::int64_t matrix = part.begin; matrix < part.end(); ++matrix) {
      for_each_piece({0, transpose.rows}, block_side, [&](Range rows) {
        for_each_piece({0, transpose.columns}, block_side,
                       [&](Range columns) { transpose_block(team.simd, transpose, matrix * size, rows, columns); });
      });
    }
  });
}

}  // namespace ringfuse::cpu
