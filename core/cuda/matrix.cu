#include <ringfuse/core/cuda/columns.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::ColumnSum;

/// Each job writes its columns of its band's row of the output.
template <int Width>
__global__ void __launch_bounds__(block_size, 4) column_sum_kernel(ColumnSum sum, ColumnJobs jobs) {
  for (std::int64_t job = blockIdx.x; job < jobs.count(); job += gridDim.x) {
    const std::int64_t column = jobs.column_group(job) * Width;
    Group<Width> total = filled_with<Width>(0);
    ThreadRows{jobs.first_row(job), column < sum.columns ? sum.rows : 0, jobs.row_step()}.for_each<4>(
        [&](std::int64_t row, bool is_real) { return fetch<Width>(sum.in, row * sum.columns + column, is_real); },
        [&](const Fetched<Width>& fetched, std::int64_t /*row*/) { total += fetched.as(sum.in.type); });
    reduce_thread_rows(jobs, total);
    if (!jobs.is_first_thread_row() || column >= sum.columns) continue;
    for (int lane = 0; lane < Width; ++lane) total[lane] *= sum.factor;
    store(sum.out, job / jobs.stripes * sum.columns + column, total);
  }
}

void launch_column_sum(const Queue& queue, const ColumnSum& sum, bool may_split) {
  with_widest_group(sum.columns, {sum.in.data, sum.out.data}, [&](auto width) {
    const ColumnJobs jobs(sum.rows, sum.columns, width, may_split, std::int64_t{4} * queue.multiprocessors);
    const auto kernel = column_sum_kernel<decltype(width)::value>;
    if (jobs.bands == 1) return launch(queue, jobs.count(), block_size, kernel, sum, jobs);

    const std::shared_ptr<void> partial = queue.scratch.allocate(jobs.bands * sum.columns * size_of(DType::fp32));
    launch(queue, jobs.count(), block_size, kernel, ColumnSum{sum.in, {partial.get()}, sum.rows, sum.columns}, jobs);
    launch_column_sum(queue, {{partial.get()}, sum.out, jobs.bands, sum.columns, sum.factor}, false);
  });
}

/// Reads single values, since the rows that need resizing have odd sizes. It writes whole groups, across the ends of
/// rows.
template <int Width>
__device__ void resize_group(const Resize& resize, std::int64_t index) {
  std::int64_t row = index / resize.out_size.columns;
  std::int64_t column = index - row * resize.out_size.columns;
  Group<Width> group;
  for (int lane = 0; lane < Width; ++lane) {
    const bool is_inside = row < resize.in_size.rows && column < resize.in_size.columns;
    group[lane] = is_inside ? load<1>(resize.in, row * resize.in_size.columns + column)[0] : 0.0F;
    if (++column < resize.out_size.columns) continue;
    column = 0;
    ++row;
  }
  store(resize.out, index, group);
}

/// The first threads also take the few values that fill no group.
template <int Width>
__global__ void resize_kernel(Resize resize) {
  const std::int64_t count = resize.out_size.count();
  const std::int64_t whole = count - count % Width;
  for (std::int64_t index = thread_in_grid() * Width; index < whole; index += threads_in_grid() * Width)
    resize_group<Width>(resize, index);
  if (whole + thread_in_grid() < count) resize_group<1>(resize, whole + thread_in_grid());
}

constexpr int tile_side = 32;

/// Goes through shared memory, so that a warp's reads and its writes are both coalesced.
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

void execute(const Queue& queue, const Resize& resize) {
  with_widest_group(wide, {resize.out.data}, [&](auto width) {
    launch_threads(queue, divide_up(resize.out_size.count(), width), resize_kernel<decltype(width)::value>, resize);
  });
}

void execute(const Queue& queue, const kernels::Transpose& transpose) {
  const std::int64_t down = divide_up(transpose.rows, tile_side);
  const std::int64_t across = divide_up(transpose.columns, tile_side);
  launch(queue, transpose.batch * down * across, block_size, transpose_kernel, transpose, down, across);
}

}  // namespace ringfuse::cuda
