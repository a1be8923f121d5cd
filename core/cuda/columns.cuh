#pragma once

#include <algorithm>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

// Sums down the columns of a matrix. A job is one stripe of columns in one band of rows. A block's threads form a grid
// that is `across` threads wide.

namespace ringfuse::cuda {

struct ColumnJobs {
  int across = 1;
  std::int64_t stripes = 0;
  std::int64_t bands = 1;

  /// Tall matrices are cut into bands until there are up to `blocks`, and a second pass adds those.
  ColumnJobs(std::int64_t rows, std::int64_t columns, int width, bool may_split, std::int64_t blocks = 512) {
    while (across < columns / width && across * width < 64) across *= 2;
    stripes = divide_up(columns / width, across);
    if (may_split)
      bands =
          std::clamp<std::int64_t>(rows / (16 * block_size / across), 1, std::max<std::int64_t>(1, blocks / stripes));
  }

  __host__ __device__ std::int64_t count() const { return stripes * bands; }

  // For this thread.
  __device__ std::int64_t column_group(std::int64_t job) const { return job % stripes * across + threadIdx.x % across; }
  __device__ std::int64_t first_row(std::int64_t job) const {
    return job / stripes * (block_size / across) + threadIdx.x / across;
  }
  __device__ std::int64_t row_step() const { return bands * (block_size / across); }
  __device__ bool is_first_thread_row() const { return static_cast<int>(threadIdx.x) < across; }
};

/// The rows that one thread adds up.
struct ThreadRows {
  std::int64_t first;
  std::int64_t end;
  std::int64_t step;

  /// Calls `use(fetch_row(row, true), row)` on each row in order, with `InFlight` rows fetched at a time. Past the end
  /// it calls `fetch_row(row, false)`, which must read nothing.
  template <int InFlight, class Fetch, class Use>
  __device__ void for_each(const Fetch& fetch_row, const Use& use) const {
    for (std::int64_t row = first; row < end; row += InFlight * step) {
      decltype(fetch_row(row, true)) fetched[InFlight];
      RINGFUSE_UNROLL
      for (int i = 0; i < InFlight; ++i) fetched[i] = fetch_row(row + i * step, row + i * step < end);
      RINGFUSE_UNROLL
      for (int i = 0; i < InFlight; ++i) {
        if (row + i * step < end) use(fetched[i], row + i * step);
      }
    }
  }
};

/// Leaves the first row of threads with the totals of all rows. All threads of the block must call it.
template <int Width>
__device__ void reduce_thread_rows(const ColumnJobs& jobs, Group<Width>& total) {
  __shared__ float partial[Width][block_size];
  const int thread = static_cast<int>(threadIdx.x);
  // In each round the upper half of the threads that are left hands its totals to the lower half. One barrier is
  // enough: a round writes other places than the round before reads, across calls too, as `across` is at most 64.
  for (int half = block_size / 2; half >= jobs.across; half /= 2) {
    if (thread >= half && thread < 2 * half) {
      for (int lane = 0; lane < Width; ++lane) partial[lane][thread] = total[lane];
    }
    __syncthreads();
    if (thread < half) {
      for (int lane = 0; lane < Width; ++lane) total[lane] += partial[lane][thread + half];
    }
  }
}

// Two sums for each column. `terms.add(rows, column, first, second)` adds a thread's terms of one group of columns, and
// `terms.finalize(column, first, second)` gets the totals, in fp64.

/// Its threads have many registers, and there are just as many blocks as fit on the GPU at once.
constexpr int band_blocks_per_multiprocessor = 2;

template <int Width, class Terms>
__global__ void __launch_bounds__(block_size, band_blocks_per_multiprocessor)
    band_sums_kernel(Terms terms, std::int64_t rows, std::int64_t columns, ColumnJobs jobs, float* partial) {
  for (std::int64_t job = blockIdx.x; job < jobs.count(); job += gridDim.x) {
    const std::int64_t column = jobs.column_group(job) * Width;
    Group<Width> first = filled_with<Width>(0);
    Group<Width> second = first;
    if (column < columns) terms.add(ThreadRows{jobs.first_row(job), rows, jobs.row_step()}, column, first, second);
    reduce_thread_rows(jobs, first);
    reduce_thread_rows(jobs, second);
    if (!jobs.is_first_thread_row() || column >= columns) continue;
    store(partial, 2 * (job / jobs.stripes) * columns + column, first);
    store(partial, (2 * (job / jobs.stripes) + 1) * columns + column, second);
  }
}

/// One block per column.
template <class Terms>
__global__ void finalize_columns_kernel(Terms terms, std::int64_t columns, std::int64_t bands, const float* partial) {
  for (std::int64_t column = blockIdx.x; column < columns; column += gridDim.x) {
    double first = 0;
    double second = 0;
    for (std::int64_t band = threadIdx.x; band < bands; band += blockDim.x) {
      first += partial[2 * band * columns + column];
      second += partial[(2 * band + 1) * columns + column];
    }
    if (bands > 1) {
      first = reduce_block(first, Plus());
      second = reduce_block(second, Plus());
    }
    if (threadIdx.x == 0) terms.finalize(column, first, second);
  }
}

template <class Terms>
void sum_column_pairs(const Queue& queue, const Terms& terms, std::int64_t rows, std::int64_t columns,
                      std::initializer_list<const void*> addresses) {
  if (columns == 0) return;
  with_widest_group(columns, addresses, [&](auto width) {
    const ColumnJobs jobs(rows, columns, width, /*may_split=*/true,
                          std::int64_t{band_blocks_per_multiprocessor} * queue.multiprocessors);
    const std::shared_ptr<void> memory = queue.scratch.allocate(2 * jobs.bands * columns * size_of(DType::fp32));
    auto* partial = static_cast<float*>(memory.get());
    launch(queue, jobs.count(), block_size, band_sums_kernel<decltype(width)::value, Terms>, terms, rows, columns, jobs,
           partial);
    launch(queue, columns, warp_size, finalize_columns_kernel<Terms>, terms, columns, jobs.bands, partial);
  });
}

}  // namespace ringfuse::cuda
