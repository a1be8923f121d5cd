#include <algorithm>
#include <cmath>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/gemm.hpp>
#include <ringfuse/core/cpu/matrix_vector.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {
namespace {

using kernels::InferenceLinear;

void add_floats(const float* from, float* to, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] += from[i];
}

void multiply_row_outputs_first(const Team& team, const InferenceLinear& linear) {
  team.parallel_for(linear.outputs, linear.inputs, [&](Range part) {
    float* out = linear.out + part.begin;
    dot_rows(team.simd, {linear.weight + part.begin * linear.inputs, part.size, linear.inputs, linear.in, out});
    if (linear.bias != nullptr) add_floats(linear.bias + part.begin, out, part.size);
  });
}

/// A thread takes whole rows of the weight, which lie together in memory. Bands of rows are summed apart, so that the
/// number of threads does not change the order.
void multiply_row_inputs_first(const Team& team, MemoryPool& scratch, const InferenceLinear& linear) {
  constexpr std::int64_t most_bands = 16;
  const std::int64_t bands = std::clamp<std::int64_t>(linear.inputs / 32, 1, most_bands);
  const std::int64_t outputs = linear.outputs;
  const std::shared_ptr<void> memory = scratch.allocate(bands * outputs * size_of(DType::fp32));
  auto* sums = static_cast<float*>(memory.get());
  team.parallel_for(bands, linear.inputs / bands * outputs, [&](Range part) {
    for (std::int64_t band = part.begin; band < part.end(); ++band) {
      const Range rows = even_part({0, linear.inputs}, bands, band);
      sum_scaled_rows(team.simd, {linear.weight + rows.begin * outputs, rows.size, outputs, linear.in + rows.begin,
                                  sums + band * outputs});
    }
  });
  team.parallel_for(outputs, bands, [&](Range part) {
    float* out = linear.out + part.begin;
    std::copy_n(sums + part.begin, part.size, out);
    for (std::int64_t band = 1; band < bands; ++band) add_floats(sums + band * outputs + part.begin, out, part.size);
    if (linear.bias != nullptr) add_floats(linear.bias + part.begin, out, part.size);
  });
}

void multiply_rows(const Team& team, MemoryPool& scratch, const InferenceLinear& linear) {
  execute(team, scratch,
          kernels::Gemm{{const_cast<float*>(linear.in)},
                        linear.weight,
                        {linear.out},
                        linear.rows,
                        linear.outputs,
                        linear.inputs,
                        /*transpose_a=*/false,
                        /*transpose_b=*/linear.is_outputs_first,
                        {const_cast<float*>(linear.bias)}});
}

void softmax_in_place(float* scores, std::int64_t count, float scale) {
  const float largest = fold(
      count, -INFINITY, [&](std::int64_t i) { return scores[i]; }, [](float a, float b) { return b > a ? b : a; });
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) scores[i] = kernels::exponential((scores[i] - largest) * scale);
  const float factor = 1 / sum_over(count, [&](std::int64_t i) { return scores[i]; });
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) scores[i] *= factor;
}

}  // namespace

void execute(const Team& team, MemoryPool& scratch, const InferenceLinear& linear) {
  if (linear.rows != 1) return multiply_rows(team, scratch, linear);
  if (linear.is_outputs_first) return multiply_row_outputs_first(team, linear);
  multiply_row_inputs_first(team, scratch, linear);
}

void execute(const Team& team, const kernels::CacheAppend& append) {
  const kernels::CacheLayout& layout = append.layout;
  const std::int64_t size = layout.head_size;
  team.parallel_for(2 * layout.key_heads, append.tokens * size, [&](Range heads) {
    for (std::int64_t head = heads.begin; head < heads.end(); ++head) {
      narrow_rows(team.simd, append.qkv + layout.width() + head * size, layout.qkv_width(),
                  append.cache + (head * layout.capacity + append.first) * size, size, append.tokens, size);
    }
  });
}

void execute(const Team& team, const kernels::CachedAttention& attention) {
  const kernels::CacheLayout& layout = attention.layout;
  const std::int64_t size = layout.head_size;
  const std::int64_t length = attention.length;
  team.parallel_for(layout.heads, 2 * length * size, [&](Range heads) {
    Floats scores(length);
    for (std::int64_t head = heads.begin; head < heads.end(); ++head) {
      dot_rows(team.simd,
               {attention.cache + layout.keys_of(head), length, size, attention.queries + head * size, scores.data()});
      softmax_in_place(scores.data(), length, layout.scale());
      sum_scaled_rows(team.simd, {attention.cache + layout.values_of(head), length, size, scores.data(),
                                  attention.out + head * size});
    }
  });
}

}  // namespace ringfuse::cpu
