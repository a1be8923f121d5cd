#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/lanes.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::StridedCopy;

struct CopyOffsets {
  std::int64_t from = 0;
  std::int64_t to = 0;
};

/// Where the row, or the matrix, with this number starts: `first_dim` is 1 for a row, and 2 for a matrix.
__device__ CopyOffsets offsets_of(const StridedCopy& copy, int first_dim, std::int64_t number) {
  CopyOffsets offsets;
  for (int dim = first_dim; dim < kernels::max_rank && number > 0; ++dim) {
    const std::int64_t index = split_off(number, copy.extents.sizes[dim]);
    offsets.from += index * copy.from.strides[dim];
    offsets.to += index * copy.to.strides[dim];
  }
  return offsets;
}

/// Sizes and strides count words here. A thread moves `Count` of them, spread over a row.
template <class Word, int Count>
__global__ void strided_copy_kernel(const StridedCopy copy, std::int64_t groups, Word /*word*/) {
  const std::int64_t jobs = groups * copy.extents.count(1);
  const std::int64_t size = copy.extents.sizes[0];
  for (std::int64_t job = thread_in_grid(); job < jobs; job += threads_in_grid()) {
    std::int64_t row = job;
    const std::int64_t first = split_off(row, groups);
    const CopyOffsets offsets = offsets_of(copy, 1, row);
    const Word* from = static_cast<const Word*>(copy.from.first.data) + offsets.from;
    Word* to = static_cast<Word*>(copy.to.first.data) + offsets.to;
    Word words[Count];
    for (int i = 0; i < Count; ++i)
      words[i] = from[(first + i * groups < size ? first + i * groups : first) * copy.from.strides[0]];
    for (int i = 0; i < Count; ++i) {
      if (first + i * groups < size) to[(first + i * groups) * copy.to.strides[0]] = words[i];
    }
  }
}

constexpr int copy_tile_side = 64;

/// Goes through shared memory, so that a warp's reads and its writes are both coalesced.
template <class Word>
__global__ void tiled_copy_kernel(const StridedCopy copy, std::int64_t across, std::int64_t down, std::int64_t tiles) {
  __shared__ std::uint32_t tile[copy_tile_side]
                               [copy_tile_side + 1];  // The extra column spreads a column over all banks.
  constexpr int at_once = block_size / copy_tile_side;
  const int x = static_cast<int>(threadIdx.x) % copy_tile_side;
  const int first_y = static_cast<int>(threadIdx.x) / copy_tile_side;
  for (std::int64_t job = blockIdx.x; job < tiles; job += gridDim.x) {
    std::int64_t matrix = job;
    const std::int64_t left = split_off(matrix, across) * copy_tile_side;
    const std::int64_t top = split_off(matrix, down) * copy_tile_side;
    const std::int64_t columns = copy.extents.sizes[0] - left;
    const std::int64_t rows = copy.extents.sizes[1] - top;
    const CopyOffsets offsets = offsets_of(copy, 2, matrix);
    const Word* from =
        static_cast<const Word*>(copy.from.first.data) + offsets.from + top + left * copy.from.strides[0];
    Word* to = static_cast<Word*>(copy.to.first.data) + offsets.to + left + top * copy.to.strides[1];
    for (int step = 0; step < copy_tile_side; step += at_once) {
      const int y = first_y + step;
      tile[y][x] = y < columns && x < rows ? from[y * copy.from.strides[0] + x] : Word();
    }
    __syncthreads();
    for (int step = 0; step < copy_tile_side; step += at_once) {
      const int y = first_y + step;
      if (y < rows && x < columns) to[y * copy.to.strides[1] + x] = static_cast<Word>(tile[x][y]);
    }
    __syncthreads();  // Before the next job writes again.
  }
}

template <class Word>
void launch_words(const Queue& queue, const StridedCopy& copy) {
  const std::int64_t* sizes = copy.extents.sizes;
  if constexpr (sizeof(Word) <= 4) {
    if (copy.transposes()) {
      const std::int64_t across = divide_up(sizes[0], copy_tile_side);
      const std::int64_t down = divide_up(sizes[1], copy_tile_side);
      const std::int64_t tiles = across * down * copy.extents.count(2);
      return launch(queue, tiles, block_size, tiled_copy_kernel<Word>, copy, across, down, tiles);
    }
  }
  constexpr int count = sizeof(Word) <= 4 ? wide : 1;
  const std::int64_t groups = divide_up(sizes[0], count);
  launch_threads(queue, groups * copy.extents.count(1), strided_copy_kernel<Word, count>, copy, groups, Word());
}

/// Makes the operand count words of `elements`, and returns whether its rows consist of such.
bool count_in_words(kernels::StridedOperand& operand, std::int64_t elements) {
  bool fits = operand.strides[0] == 1 && reinterpret_cast<std::uintptr_t>(operand.first.data) % sizeof(WideWord) == 0;
  for (int dim = 1; dim < kernels::max_rank; ++dim) {
    fits = fits && operand.strides[dim] % elements == 0;
    operand.strides[dim] /= elements;
  }
  return fits;
}

}  // namespace

void execute(const Queue& queue, const StridedCopy& copy) {
  const std::int64_t bytes = size_of(copy.to.first.type);
  const std::int64_t elements = std::int64_t{sizeof(WideWord)} / bytes;
  StridedCopy in_words = copy;
  in_words.extents.sizes[0] /= elements;
  if (copy.extents.sizes[0] % elements == 0 && count_in_words(in_words.from, elements) &&
      count_in_words(in_words.to, elements))
    return launch_words<WideWord>(queue, in_words);
  if (bytes == 1) return launch_words<std::uint8_t>(queue, copy);
  if (bytes == 2) return launch_words<std::uint16_t>(queue, copy);
  launch_words<std::uint32_t>(queue, copy);
}

}  // namespace ringfuse::cuda
