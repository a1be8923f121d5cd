#include <algorithm>
#include <vector>

#include <ringfuse/core/cpu/executors.hpp>

namespace ringfuse::cpu {
namespace {

/// Adds rows [band] of a stripe of columns into `totals`. Narrow rows are taken several at a time, to fill the vectors.
void sum_band(Simd simd, const kernels::ColumnSum& sum, Range band, Range stripe, float* totals) {
  const std::int64_t at_a_time = stripe.size == sum.columns ? tile_size / sum.columns : 1;
  Tile buffer;
  Tile sums{};
  for_each_piece(band, at_a_time, [&](Range rows) {
    const std::int64_t count = rows.size * stripe.size;
    const float* in = read_floats(simd, sum.in + (rows.begin * sum.columns + stripe.begin), buffer.data(), count);
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) sums[i] += in[i];
  });
  for (std::int64_t row = 0; row < at_a_time; ++row) {
    for (std::int64_t i = 0; i < stripe.size; ++i) totals[i] += sums[row * stripe.size + i];
  }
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

/// Bands of rows are summed apart, which shares a tall matrix among the threads and keeps the rounding error small.
void execute(const Team& team, const kernels::ColumnSum& sum) {
  constexpr std::int64_t band_rows = 512;
  const std::int64_t bands = divide_up(sum.rows, band_rows);
  const std::int64_t stripes = divide_up(sum.columns, tile_size);
  std::vector<float> totals(std::max<std::int64_t>(bands, 1) * sum.columns);
  team.parallel_for(bands * stripes, std::min(sum.rows, band_rows) * std::min(sum.columns, tile_size), [&](Range jobs) {
    for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
      const std::int64_t top = job / stripes * band_rows;
      const std::int64_t left = job % stripes * tile_size;
      sum_band(team.simd, sum, {top, std::min(band_rows, sum.rows - top)},
               {left, std::min(tile_size, sum.columns - left)}, &totals[job / stripes * sum.columns + left]);
    }
  });
  for (std::int64_t band = 1; band < bands; ++band) {
    for (std::int64_t i = 0; i < sum.columns; ++i) totals[i] += totals[band * sum.columns + i];
  }
  execute(team, kernels::Unary<kernels::Multiply>{{totals.data()}, sum.out, sum.columns, {sum.factor}});
}

void execute(const Team& team, const kernels::Transpose& transpose) {
  const std::int64_t size = transpose.rows * transpose.columns;
  team.parallel_for(transpose.batch, size, [&](Range part) {
    for (std::int64_t matrix = part.begin; matrix < part.end(); ++matrix) {
      for_each_piece({0, transpose.rows}, block_side, [&](Range rows) {
        for_each_piece({0, transpose.columns}, block_side,
                       [&](Range columns) { transpose_block(team.simd, transpose, matrix * size, rows, columns); });
      });
    }
  });
}

}  // namespace ringfuse::cpu
