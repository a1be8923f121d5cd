#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/inference.hpp>

namespace ringfuse::cuda {
namespace {

template <int Width>
__device__ float dot_groups(const Group<Width>& a, const Group<Width>& b) {
  float sum = 0;
  for (int lane = 0; lane < Width; ++lane) sum += a[lane] * b[lane];
  return sum;
}

template <int Width>
__device__ void add_scaled_group(Group<Width>& sums, const Group<Width>& values, float factor) {
  for (int lane = 0; lane < Width; ++lane) sums[lane] += values[lane] * factor;
}

/// One block per output.
template <int Width>
__global__ void row_dots_kernel(RowDots dots) {
  const kernels::InferenceLinear& linear = dots.linear;
  for (std::int64_t output = blockIdx.x; output < linear.outputs; output += gridDim.x) {
    float sum = 0;
    for_thread_columns<Width>(linear.inputs, [&](std::int64_t input) {
      sum += dot_groups(load<Width>(linear.weight, output * linear.inputs + input), load<Width>(linear.in, input));
    });
    sum = reduce_block(sum, Plus());
    if (threadIdx.x == 0) linear.out[output] = sum + (linear.bias != nullptr ? linear.bias[output] : 0);
  }
}

/// One thread per band and group of outputs.
template <int Width>
__global__ void band_sums_kernel(BandSums job) {
  const kernels::InferenceLinear& linear = job.linear;
  for (std::int64_t index = thread_in_grid() * Width; index < job.bands * linear.outputs;
       index += threads_in_grid() * Width) {
    const std::int64_t first = index / linear.outputs * BandSums::band_size;
    const std::int64_t output = index % linear.outputs;
    Group<Width> sums = first == 0 && linear.bias != nullptr ? load<Width>(linear.bias, output) : filled_with<Width>(0);
    for (std::int64_t input = first; input < first + BandSums::band_size && input < linear.inputs; ++input)
      add_scaled_group(sums, load<Width>(linear.weight, input * linear.outputs + output), linear.in[input]);
    store(job.sums, index, sums);
  }
}

__global__ void cache_append_kernel(kernels::CacheAppend append) {
  const kernels::CacheLayout& layout = append.layout;
  const std::int64_t per_token = 2 * layout.key_heads * layout.head_size;
  for (std::int64_t index = thread_in_grid(); index < append.tokens * per_token; index += threads_in_grid()) {
    const std::int64_t token = index / per_token;
    const std::int64_t column = index % per_token;
    const std::int64_t row = column / layout.head_size * layout.capacity + append.first + token;
    store(append.cache, row * layout.head_size + column % layout.head_size,
          load<1>(append.qkv, token * layout.qkv_width() + layout.width() + column));
  }
}

/// One block per head. A thread keeps to its own keys, so it reads only the scores that it wrote.
template <int Width>
__global__ void cached_attention_kernel(kernels::CachedAttention attention, float* all_scores) {
  const kernels::CacheLayout& layout = attention.layout;
  const std::int64_t size = layout.head_size;
  for (std::int64_t head = blockIdx.x; head < layout.heads; head += gridDim.x) {
    float* scores = all_scores + head * attention.length;
    const std::int64_t keys = layout.keys_of(head);
    const std::int64_t values = layout.values_of(head);
    float largest = -INFINITY;
    for_thread_columns<1>(attention.length, [&](std::int64_t key) {
      float score = 0;
      for (std::int64_t column = 0; column < size; column += Width) {
        score += dot_groups(load<Width>(attention.cache, keys + key * size + column),
                            load<Width>(attention.queries, head * size + column));
      }
      scores[key] = score;
      largest = fmaxf(largest, score);
    });
    largest = -reduce_block(-largest, Minimum());
    float total = 0;
    for_thread_columns<1>(attention.length, [&](std::int64_t key) {
      total += scores[key] = kernels::exponential((scores[key] - largest) * layout.scale());
    });
    total = reduce_block(total, Plus());
    for (std::int64_t column = 0; column < size; column += Width) {
      Group<Width> sums = filled_with<Width>(0);
      for_thread_columns<1>(attention.length, [&](std::int64_t key) {
        add_scaled_group(sums, load<Width>(attention.cache, values + key * size + column), scores[key]);
      });
      for (int lane = 0; lane < Width; ++lane) sums[lane] = reduce_block(sums[lane], Plus()) / total;
      if (threadIdx.x == 0) store(attention.out, head * size + column, sums);
    }
  }
}

}  // namespace

void execute(const Queue& queue, const RowDots& dots) {
  const kernels::InferenceLinear& linear = dots.linear;
  with_widest_group(linear.inputs, {linear.in, linear.weight.data}, [&](auto width) {
    launch(queue, linear.outputs, threads_for_row(linear.inputs / width), row_dots_kernel<decltype(width)::value>,
           dots);
  });
}

void execute(const Queue& queue, const BandSums& sums) {
  const kernels::InferenceLinear& linear = sums.linear;
  with_widest_group(linear.outputs, {linear.weight.data, linear.bias, sums.sums}, [&](auto width) {
    launch_threads(queue, sums.bands * linear.outputs / width, band_sums_kernel<decltype(width)::value>, sums);
  });
}

void execute(const Queue& queue, const kernels::CacheAppend& append) {
  launch_threads(queue, append.tokens * 2 * append.layout.key_heads * append.layout.head_size, cache_append_kernel,
                 append);
}

void execute(const Queue& queue, const kernels::CachedAttention& attention) {
  const kernels::CacheLayout& layout = attention.layout;
  const std::shared_ptr<void> scores = queue.scratch.allocate(layout.heads * attention.length * size_of(DType::fp32));
  with_widest_group(layout.head_size, {attention.cache.data, attention.queries, attention.out}, [&](auto width) {
    launch(queue, layout.heads, threads_for_row(attention.length), cached_attention_kernel<decltype(width)::value>,
           attention, static_cast<float*>(scores.get()));
  });
}

}  // namespace ringfuse::cuda
