#include <algorithm>
#include <bit>
#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::Lookup;

template <int Width>
__global__ void embedding_kernel(kernels::Embedding embedding) {
  const Lookup& lookup = embedding.lookup;
  for (std::int64_t index = thread_in_grid() * Width; index < lookup.tokens * lookup.width;
       index += threads_in_grid() * Width) {
    const std::int64_t token = index / lookup.width;
    const std::int64_t column = index % lookup.width;
    Group<Width> sum = lookup.has_row(token) ? load<Width>(embedding.table, lookup.ids[token] * lookup.width + column)
                                             : filled_with<Width>(NAN);
    const Group<Width> position =
        load_or_zeros<Width>(embedding.positions, token % embedding.length * lookup.width + column);
    for (int lane = 0; lane < Width; ++lane) sum[lane] += position[lane];
    store(embedding.out, index, sum);
  }
}

/// A thread scans one band of the tokens, and adds one group of columns for the ids that have its remainder modulo
/// `remainders`. Each band has a table of its own, so no two threads write one value.
template <int Width>
__global__ void embedding_gradient_kernel(kernels::EmbeddingGradient gradient, std::int64_t bands,
                                          std::int64_t remainders) {
  const Lookup& lookup = gradient.lookup;
  const std::int64_t groups = lookup.width / Width;
  for (std::int64_t job = thread_in_grid(); job < bands * remainders * groups; job += threads_in_grid()) {
    const std::int64_t column = job % groups * Width;
    const std::int64_t remainder = job / groups % remainders;
    const std::int64_t band = job / groups / remainders;
    float* table = gradient.table_gradient + band * lookup.vocabulary * lookup.width;
    const std::int64_t end = (band + 1) * lookup.tokens / bands;
    for (std::int64_t token = band * lookup.tokens / bands; token < end; ++token) {
      if ((lookup.ids[token] & (remainders - 1)) != remainder || !lookup.has_row(token)) continue;
      const std::int64_t index = lookup.ids[token] * lookup.width + column;
      const Group<Width> upstream = load<Width>(gradient.upstream, token * lookup.width + column);
      Group<Width> sum = load<Width>(table, index);
      for (int lane = 0; lane < Width; ++lane) sum[lane] += upstream[lane];
      store(table, index, sum);
    }
  }
}

void launch_gradient(const Queue& queue, const kernels::EmbeddingGradient& gradient, std::int64_t bands) {
  const Lookup& lookup = gradient.lookup;
  const auto remainders = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::min<std::int64_t>({lookup.vocabulary, lookup.tokens / bands / 8 + 1, 1024})));
  with_widest_group(lookup.width, {gradient.upstream.data, gradient.table_gradient}, [&](auto width) {
    launch_threads(queue, bands * remainders * (lookup.width / width),
                   embedding_gradient_kernel<decltype(width)::value>, gradient, bands, remainders);
  });
}

}  // namespace

void execute(const Queue& queue, const kernels::Embedding& embedding) {
  const Lookup& lookup = embedding.lookup;
  with_widest_group(lookup.width, {embedding.table.data, embedding.positions.data, embedding.out.data},
                    [&](auto width) {
                      launch_threads(queue, lookup.tokens * lookup.width / width,
                                     embedding_kernel<decltype(width)::value>, embedding);
                    });
}

/// With a small vocabulary, a few ids make up most of the tokens. Bands keep one thread from adding them all.
void execute(const Queue& queue, const kernels::EmbeddingGradient& gradient) {
  const Lookup& lookup = gradient.lookup;
  const std::int64_t size = lookup.vocabulary * lookup.width;
  if (size == 0) return;
  const std::int64_t bands = std::min(lookup.tokens / 256, (std::int64_t{1} << 22) / size);
  if (bands <= 1) return launch_gradient(queue, gradient, 1);

  const std::int64_t bytes = (bands + 1) * size * size_of(DType::fp32);
  const std::shared_ptr<void> memory = queue.scratch.allocate(bytes);
  auto* tables = static_cast<float*>(memory.get());
  check(cudaMemsetAsync(tables, 0, bytes, queue.stream), "zeroing memory");
  launch_gradient(queue, {lookup, gradient.upstream, tables}, bands);
  const Operand total{tables + bands * size};
  execute(queue, kernels::ColumnSum{{tables}, total, bands, size});
  execute(queue,
          kernels::Binary<kernels::AddScaled>{{gradient.table_gradient}, total, {gradient.table_gradient}, size});
}

}  // namespace ringfuse::cuda
