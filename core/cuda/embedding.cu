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

/// A warp scans one band of the tokens, and adds up to 32 groups of columns for the ids that have its remainder modulo
/// `remainders`, in the tokens' order. Each band has a table of its own, so no two threads write one value.
template <int Width>
__global__ void embedding_gradient_kernel(kernels::EmbeddingGradient gradient, std::int64_t bands,
                                          std::int64_t remainders, std::int64_t stripes) {
  constexpr int chunk = warp_size * 32;
  const Lookup& lookup = gradient.lookup;
  const int thread = static_cast<int>(threadIdx.x);
  for (std::int64_t job = blockIdx.x; job < bands * remainders * stripes; job += gridDim.x) {
    const std::int64_t column = (job % stripes * warp_size + thread) * Width;
    const std::int64_t remainder = job / stripes % remainders;
    const std::int64_t band = job / stripes / remainders;
    float* table = gradient.table_gradient + band * lookup.vocabulary * lookup.width;
    const std::int64_t end = (band + 1) * lookup.tokens / bands;
    for (std::int64_t start = band * lookup.tokens / bands; start < end; start += chunk) {
      unsigned matches = 0;  // A bit for each of this thread's tokens of the chunk.
      RINGFUSE_UNROLL
      for (unsigned bit = 0; bit < 32; ++bit) {
        const std::int64_t token = start + bit * warp_size + thread;
        const std::int64_t id = token < end ? lookup.ids[token] : -1;
        matches |= (id >= 0 && id < lookup.vocabulary && (id & (remainders - 1)) == remainder ? 1U : 0U) << bit;
      }
      const auto own_next = [&] {
        return matches != 0 ? (__ffs(static_cast<int>(matches)) - 1) * warp_size + thread : chunk;
      };
      for (int next = reduce_block(own_next(), Minimum()); next < chunk; next = reduce_block(own_next(), Minimum())) {
        if (next % warp_size == thread) matches &= matches - 1;
        if (column >= lookup.width) continue;
        const std::int64_t index = lookup.ids[start + next] * lookup.width + column;
        const Fetched<Width> upstream = fetch<Width>(gradient.upstream, (start + next) * lookup.width + column);
        Group<Width> sum = load<Width>(table, index);
        sum += upstream.as(gradient.upstream.type);
        store(table, index, sum);
      }
    }
  }
}

void launch_gradient(const Queue& queue, const kernels::EmbeddingGradient& gradient, std::int64_t bands) {
  const Lookup& lookup = gradient.lookup;
  const auto remainders = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::min<std::int64_t>({lookup.vocabulary, lookup.tokens / bands / 8 + 1, 1024})));
  with_widest_group(lookup.width, {gradient.upstream.data, gradient.table_gradient}, [&](auto width) {
    const std::int64_t stripes = divide_up(lookup.width / width, warp_size);
    launch(queue, bands * remainders * stripes, warp_size, embedding_gradient_kernel<decltype(width)::value>, gradient,
           bands, remainders, stripes);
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
