#include <algorithm>
#include <bit>
#include <cmath>

#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/lanes.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::Gather;
using kernels::ScatterAdd;

/// The table's strides and the inner size count words here.
template <class Word>
__global__ void gather_kernel(const Gather gather, Word invalid) {
  const kernels::Indices& indices = gather.indices;
  for (std::int64_t job = thread_in_grid(); job < indices.sizes.count(); job += threads_in_grid()) {
    std::int64_t o = job;
    const std::int64_t i = split_off(o, indices.sizes.inner);
    const std::int64_t a = split_off(o, indices.sizes.along);
    const std::int64_t index = indices.at(o, a, i);
    Word word = invalid;
    if (indices.has(index)) word = static_cast<const Word*>(gather.table.data)[gather.strides.offset(o, index, i)];
    static_cast<Word*>(gather.out.data)[job] = word;
  }
}

/// Each band of the terms has a table of its own, and within it each remainder of the index has its own threads. So no
/// two threads write one value.
struct ScatterShares {
  std::int64_t bands = 1;
  std::int64_t remainders = 1;  ///< A power of two.
};

__global__ void scatter_add_kernel(const ScatterAdd scatter, ScatterShares shares) {
  const kernels::Indices& indices = scatter.indices;
  const kernels::Axes& sizes = indices.sizes;
  const std::int64_t jobs = shares.bands * sizes.outer * shares.remainders * sizes.inner;
  for (std::int64_t job = thread_in_grid(); job < jobs; job += threads_in_grid()) {
    std::int64_t band = job;
    const std::int64_t i = split_off(band, sizes.inner);
    const std::int64_t remainder = split_off(band, shares.remainders);
    const std::int64_t o = split_off(band, sizes.outer);
    float* sums = scatter.table + (band * sizes.outer + o) * indices.limit * sizes.inner + i;
    const std::int64_t end = (band + 1) * sizes.along / shares.bands;
    for (std::int64_t a = band * sizes.along / shares.bands; a < end; ++a) {
      const std::int64_t index = indices.at(o, a, i);
      if (!indices.has(index)) {
        if (scatter.marks_invalid && remainder == 0) sums[0] = NAN;
      } else if ((index & (shares.remainders - 1)) == remainder) {
        sums[index * sizes.inner] += load<1>(scatter.source, (o * sizes.along + a) * sizes.inner + i)[0];
      }
    }
  }
}

void launch_scatter(const Queue& queue, const ScatterAdd& scatter, std::int64_t bands, std::int64_t threads_wanted) {
  const kernels::Axes& sizes = scatter.indices.sizes;
  const std::int64_t threads = bands * sizes.outer * sizes.inner;
  const std::int64_t most =
      std::min({scatter.indices.limit, sizes.along / bands / 8 + 1, divide_up(threads_wanted, threads)});
  const ScatterShares shares{bands, static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(most))};
  launch_threads(queue, threads * shares.remainders, scatter_add_kernel, scatter, shares);
}

}  // namespace

void execute(const Queue& queue, const Gather& gather) {
  const std::uint32_t bits = gather.invalid_bits();
  const std::int64_t bytes = size_of(gather.out.type);
  const std::int64_t elements = std::int64_t{sizeof(WideWord)} / bytes;
  const kernels::Axes& sizes = gather.indices.sizes;
  const kernels::Axes& strides = gather.strides;
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(gather.table.data) | reinterpret_cast<std::uintptr_t>(gather.out.data);
  if (gather.indices.strides.inner == 0 && strides.inner == 1 && addresses % sizeof(WideWord) == 0 &&
      (sizes.inner | strides.outer | strides.along) % elements == 0) {
    Gather in_words = gather;
    in_words.indices.sizes.inner /= elements;
    in_words.strides = {strides.outer / elements, strides.along / elements, 1};
    return launch_threads(queue, sizes.count() / elements, gather_kernel<WideWord>, in_words,
                          WideWord{{bits, bits, bits, bits}});
  }
  const auto launch_with = [&](auto invalid) {
    launch_threads(queue, sizes.count(), gather_kernel<decltype(invalid)>, gather, invalid);
  };
  if (bytes == 1) return launch_with(static_cast<std::uint8_t>(bits));
  if (bytes == 2) return launch_with(static_cast<std::uint16_t>(bits));
  launch_with(bits);
}

void execute(const Queue& queue, const ScatterAdd& scatter) {
  constexpr std::int64_t threads_wanted = 1 << 17;
  constexpr std::int64_t most_scratch_values = 1 << 24;
  const kernels::Axes& sizes = scatter.indices.sizes;
  if (sizes.count() == 0) return;
  const std::int64_t lines = sizes.outer * sizes.inner;
  const std::int64_t size = lines * scatter.indices.limit;
  const std::int64_t bands = std::min({sizes.along / 256, most_scratch_values / size, threads_wanted / lines});
  if (bands <= 1) return launch_scatter(queue, scatter, 1, threads_wanted);

  // The first band starts from the table's values.
  const std::int64_t bytes = size * size_of(DType::fp32);
  const std::shared_ptr<void> memory = queue.scratch.allocate(bands * bytes);
  ScatterAdd banded = scatter;
  banded.table = static_cast<float*>(memory.get());
  check(cudaMemcpyAsync(banded.table, scatter.table, bytes, cudaMemcpyDeviceToDevice, queue.stream), "copying memory");
  check(cudaMemsetAsync(banded.table + size, 0, (bands - 1) * bytes, queue.stream), "zeroing memory");
  launch_scatter(queue, banded, bands, threads_wanted);
  execute(queue, kernels::ColumnSum{{banded.table}, {scatter.table}, bands, size});
}

}  // namespace ringfuse::cuda
