#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::ColumnSum;

/// A job is one stripe of columns in one band of rows, and gives those columns of row `band` of the output. The block's
/// threads stand `across` side by side, and the rest of them below each other.
template <int Width>
__global__ void column_sum_kernel(ColumnSum sum, int across, std::int64_t stripes, std::int64_t bands) {
  __shared__ float partial[Width][block_size];
  const int thread = static_cast<int>(threadIdx.x);
  const int down = block_size / across;
  for (std::int64_t job = blockIdx.x; job < stripes * bands; job += gridDim.x) {
    const std::int64_t band = job / stripes;
    const std::int64_t column = (job % stripes * across + thread % across) * Width;
    Group<Width> total = filled_with<Width>(0);
    if (column < sum.columns) {
      for (std::int64_t row = band * down + thread / across; row < sum.rows; row += bands * down) {
        const Group<Width> group = load<Width>(sum.in, row * sum.columns + column);
        for (int lane = 0; lane < Width; ++lane) total[lane] += group[lane];
      }
    }
    // In each round the upper half of the threads that are left hands its totals to the lower half. One barrier is
    // enough: a round writes other places than the round before reads, across jobs too, as `across` is at most 64.
    for (int half = block_size / 2; half >= across; half /= 2) {
      if (thread >= half && thread < 2 * half) {
        for (int lane = 0; lane < Width; ++lane) partial[lane][thread] = total[lane];
      }
      __syncthreads();
      if (thread < half) {
        for (int lane = 0; lane < Width; ++lane) total[lane] += partial[lane][thread + half];
      }
    }
    if (thread < across && column < sum.columns) {
      for (int lane = 0; lane < Width; ++lane) total[lane] *= sum.factor;
      store(sum.out, band * sum.columns + column, total);
    }
  }
}

void launch_column_sum(const Queue& queue, const ColumnSum& sum, bool may_split) {
  with_widest_group(sum.columns, {sum.in.data, sum.out.data}, [&](auto width) {
    const std::int64_t groups = sum.columns / width;
    int across = 1;
    while (across < groups && across * width < 64) across *= 2;
    const std::int64_t stripes = divide_up(groups, across);
    // Tall matrices are cut into bands until there are blocks enough for a large GPU, and a second pass adds those.
    const std::int64_t bands = may_split ? std::min(sum.rows / (16 * block_size / across), divide_up(512, stripes)) : 1;
    const auto kernel = column_sum_kernel<decltype(width)::value>;
    if (bands <= 1) return launch(queue, stripes, block_size, kernel, sum, across, stripes, std::int64_t{1});

    const std::shared_ptr<void> partial = queue.scratch.allocate(bands * sum.columns * size_of(DType::fp32));
    launch(queue, stripes * bands, block_size, kernel, ColumnSum{sum.in, {partial.get()}, sum.rows, sum.columns},
           across, stripes, bands);
    launch_column_sum(queue, {{partial.get()}, sum.out, bands, sum.columns, sum.factor}, false);
  });
}

constexpr int tile_side = 32;

/// Goes through shared memory, so that a warp's reads and its writes are both neighbours.
__global__ void transpose_kernel(kernels::Transpose transpose, std::int64_t tiles_down, std::int64_t tiles_across) {
  __shared__ float tile[tile_side][tile_side + 1];  // The extra column spreads a column over all banks.
  const int x = static_cast<int>(threadIdx.x) % tile_side;
  const int first_y = static_cast<int>(threadIdx.x) / tile_side;
  for (std::int64_t job = blockIdx.x; job < transpose.batch * tiles_down * tiles_across; job += gridDim.x) {
    const std::int64_t start = job / (tiles_down * tiles_across) * transpose.rows * transpose.columns;
    const std::int64_t top = job / tiles_across % tiles_down * tile_side;
    const std::int64_t left = job % tiles_across * tile_side;
    for (int y = first_y; y < tile_side; y += block_size / tile_side) {
      if (top + y >= transpose.rows || left + x >= transpose.columns) continue;
      tile[y][x] = load<1>(transpose.in, start + (top + y) * transpose.columns + left + x)[0];
    }
    __syncthreads();
    for (int y = first_y; y < tile_side; y += block_size / tile_side) {
      if (left + y >= transpose.columns || top + x >= transpose.rows) continue;
      store(transpose.out, start + (left + y) * transpose.rows + top + x, filled_with<1>(tile[x][y]));
    }
    __syncthreads();  // Before the next job writes again.
  }
}

}  // namespace

void execute(const Queue& queue, const ColumnSum& sum) {
  if (sum.columns > 0) launch_column_sum(queue, sum, true);
}

void execute(const Queue& queue, const kernels::Transpose& transpose) {
  const std::int64_t down = divide_up(transpose.rows, tile_side);
  const std::int64_t across = divide_up(transpose.columns, tile_side);
  launch(queue, transpose.batch * down * across, block_size, transpose_kernel, transpose, down, across);
}

}  // namespace ringfuse::cuda
