#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/attention.hpp>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

/// One block per query.
__global__ void mask_kernel(AttentionMask mask) {
  const kernels::Attention& attention = mask.attention;
  const std::int64_t row_size = kept_row_size(attention);
  for (std::int64_t row = blockIdx.x; row < attention.batch * attention.heads * attention.length; row += gridDim.x) {
    const std::int64_t keys = attention.keys_seen_by(row % attention.length);
    for_thread_columns<wide>(row_size, [&](std::int64_t key) {
      Group<wide> kept = filled_with<wide>(0);
      for (int lane = 0; lane < wide; ++lane) {
        if (key + lane < keys && attention.mask.factor(row * attention.length + key + lane) != 0) kept[lane] = 1;
      }
      store(mask.kept, row * row_size + key, kept);
    });
  }
}

template <int Width>
__global__ void head_copy_kernel(HeadCopy copy) {
  const Heads& heads = copy.heads;
  const HeadPart& part = copy.part;
  const kernels::Attention& attention = heads.attention;
  for (std::int64_t index = thread_in_grid() * Width; index < heads.count * heads.length * heads.size;
       index += threads_in_grid() * Width) {
    const std::int64_t column = index % heads.size;
    const std::int64_t row = index / heads.size % heads.length;
    const std::int64_t head = heads.first + index / heads.size / heads.length;
    const std::int64_t token = head / attention.heads * attention.length + row;
    const std::int64_t place =
        token * part.token_size + head % attention.heads / part.group_size * attention.head_size + column;
    const bool is_real = row < attention.length && column < attention.head_size;
    if (copy.to_matrices) {
      store(copy.matrices, index, is_real ? load<Width>(part.first, place) : filled_with<Width>(0));
    } else if (is_real && head % part.group_size == 0) {
      Group<Width> sum = load<Width>(copy.matrices, index);
      for (std::int64_t member = 1; member < part.group_size; ++member)
        sum += load<Width>(copy.matrices, index + member * heads.length * heads.size);
      store(part.first, place, sum);
    }
  }
}

/// One query of one head: a block's job.
struct Row {
  std::int64_t start;  ///< Its offset in the padded score matrices.
  std::int64_t keys;   ///< The number of keys that it attends to; 0 if it is padding.
  std::int64_t query;  ///< Counted over all heads, without padding.

  __device__ Row(const Heads& heads, std::int64_t job)
      : start(job * heads.length),
        keys(job % heads.length < heads.attention.length ? heads.attention.keys_seen_by(job % heads.length) : 0),
        query((heads.first + job / heads.length) * heads.attention.length + job % heads.length) {}

  __device__ float kept(const kernels::Attention& attention, std::int64_t key) const {
    return attention.mask.rate > 0 ? attention.mask.factor(query * attention.length + key) : 1.0F;
  }
};

__device__ float log_sum_of(const AttentionSoftmax& softmax, const Row& row) {
  const float scale = softmax.heads.attention.scale();
  float largest = -INFINITY;
  for_thread_columns<1>(row.keys,
                        [&](std::int64_t key) { largest = fmaxf(largest, softmax.scores[row.start + key] * scale); });
  largest = -reduce_block(-largest, Minimum());
  float sum = 0;
  for_thread_columns<1>(row.keys, [&](std::int64_t key) {
    sum += kernels::exponential(softmax.scores[row.start + key] * scale - largest);
  });
  return largest + logf(reduce_block(sum, Plus()));
}

__global__ void softmax_kernel(AttentionSoftmax softmax) {
  const Heads& heads = softmax.heads;
  const kernels::Attention& attention = heads.attention;
  const float scale = attention.scale();
  const bool is_backward = softmax.weight_gradients != nullptr;
  for (std::int64_t job = blockIdx.x; job < heads.count * heads.length; job += gridDim.x) {
    const Row row(heads, job);
    float log_sum = 0;
    if (row.keys > 0) log_sum = is_backward ? attention.log_sums[row.query] : log_sum_of(softmax, row);
    if (row.keys > 0 && !is_backward && threadIdx.x == 0) attention.log_sums[row.query] = log_sum;
    const auto weight_of = [&](std::int64_t key) {
      return kernels::exponential(softmax.scores[row.start + key] * scale - log_sum);
    };
    const auto gradient_of = [&](std::int64_t key) {
      return softmax.weight_gradients[row.start + key] * row.kept(attention, key);
    };

    float mean = 0;
    if (is_backward) {
      for_thread_columns<1>(row.keys, [&](std::int64_t key) { mean += weight_of(key) * gradient_of(key); });
      mean = reduce_block(mean, Plus());
    }
    for_thread_columns<1>(heads.length, [&](std::int64_t key) {
      const bool is_seen = key < row.keys;
      const float weight = is_seen ? weight_of(key) : 0;
      store(softmax.weights, row.start + key, filled_with<1>(is_seen ? weight * row.kept(attention, key) : 0));
      if (is_backward)
        store(softmax.score_gradients, row.start + key,
              filled_with<1>(is_seen ? weight * (gradient_of(key) - mean) * scale : 0));
    });
  }
}

}  // namespace

void execute(const Queue& queue, const AttentionMask& mask) {
  const kernels::Attention& attention = mask.attention;
  launch(queue, attention.batch * attention.heads * attention.length, threads_for_row(kept_row_size(attention) / wide),
         mask_kernel, mask);
}

void execute(const Queue& queue, const HeadCopy& copy) {
  const Heads& heads = copy.heads;
  with_widest_group(heads.attention.head_size, {copy.part.first.data, copy.matrices.data}, [&](auto width) {
    launch_threads(queue, heads.count * heads.length * heads.size / width, head_copy_kernel<decltype(width)::value>,
                   copy);
  });
}

void execute(const Queue& queue, const AttentionSoftmax& softmax) {
  const Heads& heads = softmax.heads;
  launch(queue, heads.count * heads.length, threads_for_row(heads.length / 2), softmax_kernel, softmax);
}

}  // namespace ringfuse::cuda
