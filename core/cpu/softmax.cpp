#include <cmath>

#include <ringfuse/core/cpu/executors.hpp>
#include <ringfuse/core/cpu/rows.hpp>

namespace ringfuse::cpu {
namespace {

/// Adds up piece by piece, so that a row of many classes keeps its accuracy.
template <class Term>
float sum_of_long_row(std::int64_t count, const Term& term) {
  double sum = 0;
  for_each_piece({0, count}, tile_size, [&](Range piece) {
    sum += sum_over(piece.size, [&](std::int64_t i) { return term(piece.begin + i); });
  });
  return static_cast<float>(sum);
}

/// `out` may be `x`, and `powers` is neither.
void softmax_row(bool is_log, const float* x, float* powers, float* out, std::int64_t count) {
  const float largest = fold(
      count, -INFINITY, [=](auto i) { return x[i]; }, [](float a, float b) { return b > a ? b : a; });
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) powers[i] = kernels::exponential(x[i] - largest);
  const float sum = sum_of_long_row(count, [=](auto i) { return powers[i]; });
  if (is_log) {
    const float log_sum = kernels::logarithm(sum);
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = x[i] - largest - log_sum;
  } else {
    const float inverse = 1 / sum;
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) out[i] = powers[i] * inverse;
  }
}

template <bool IsLog>
void softmax_gradient_row(const float* y, const float* upstream, float* out, std::int64_t count) {
  using kernels::SoftmaxGradient;
  const float total = sum_of_long_row(count, [=](auto i) { return SoftmaxGradient::term(IsLog, y[i], upstream[i]); });
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) out[i] = SoftmaxGradient::formula(IsLog, y[i], upstream[i], total);
}

}  // namespace

void execute(const Team& team, const kernels::Softmax& softmax) {
  const std::int64_t count = softmax.columns;
  team.parallel_for(softmax.rows, count, [&](Range rows) {
    Floats buffer(count);
    Floats powers(count);
    for (std::int64_t row = rows.begin; row < rows.end(); ++row) {
      const float* x = read_floats(team.simd, softmax.in + row * count, buffer.data(), count);
      float* out = place_for(softmax.out + row * count, buffer.data());
      softmax_row(softmax.is_log, x, powers.data(), out, count);
      write_floats(team.simd, out, softmax.out + row * count, count);
    }
  });
}

void execute(const Team& team, const kernels::SoftmaxGradient& gradient) {
  const kernels::Softmax& forward = gradient.forward;
  const std::int64_t count = forward.columns;
  team.parallel_for(forward.rows, count, [&](Range rows) {
    Floats buffer(count);
    Floats upstream_buffer(count);
    for (std::int64_t row = rows.begin; row < rows.end(); ++row) {
      const float* y = read_floats(team.simd, forward.out + row * count, buffer.data(), count);
      const float* upstream = read_floats(team.simd, gradient.upstream + row * count, upstream_buffer.data(), count);
      float* out = place_for(gradient.gradient + row * count, buffer.data());
      if (forward.is_log) {
        softmax_gradient_row<true>(y, upstream, out, count);
      } else {
        softmax_gradient_row<false>(y, upstream, out, count);
      }
      write_floats(team.simd, out, gradient.gradient + row * count, count);
    }
  });
}

}  // namespace ringfuse::cpu
