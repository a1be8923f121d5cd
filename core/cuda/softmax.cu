#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

// One block per row. It reads the row up to three times; the later reads come from cache.

namespace ringfuse::cuda {
namespace {

template <int Width>
__global__ void softmax_rows_kernel(kernels::Softmax softmax) {
  const std::int64_t count = softmax.columns;
  for (std::int64_t row = blockIdx.x; row < softmax.rows; row += gridDim.x) {
    float largest = -INFINITY;
    for_thread_values<Width>(softmax.in, row * count, count,
                             [&](float x, std::int64_t) { largest = fmaxf(largest, x); });
    largest = -reduce_block(-largest, Minimum());
    float sum = 0;
    for_thread_values<Width>(softmax.in, row * count, count, [&](float x, std::int64_t) { sum += expf(x - largest); });
    sum = reduce_block(sum, Plus());
    const float log_sum = logf(sum);
    const float inverse = 1 / sum;
    for_thread_columns<Width>(count, [&](std::int64_t column) {
      Group<Width> x = load<Width>(softmax.in, row * count + column);
      for (int lane = 0; lane < Width; ++lane)
        x[lane] = softmax.is_log ? x[lane] - largest - log_sum : expf(x[lane] - largest) * inverse;
      store(softmax.out, row * count + column, x);
    });
  }
}

template <int Width>
__global__ void softmax_rows_gradient_kernel(kernels::SoftmaxGradient gradient) {
  using kernels::SoftmaxGradient;
  const kernels::Softmax& forward = gradient.forward;
  for (std::int64_t row = blockIdx.x; row < forward.rows; row += gridDim.x) {
    const std::int64_t start = row * forward.columns;
    float total = 0;
    for_thread_columns<Width>(forward.columns, [&](std::int64_t column) {
      const Group<Width> y = load<Width>(forward.out, start + column);
      const Group<Width> g = load<Width>(gradient.upstream, start + column);
      for (int lane = 0; lane < Width; ++lane) total += SoftmaxGradient::term(forward.is_log, y[lane], g[lane]);
    });
    total = reduce_block(total, Plus());
    for_thread_columns<Width>(forward.columns, [&](std::int64_t column) {
      const Group<Width> y = load<Width>(forward.out, start + column);
      Group<Width> g = load<Width>(gradient.upstream, start + column);
      for (int lane = 0; lane < Width; ++lane)
        g[lane] = SoftmaxGradient::formula(forward.is_log, y[lane], g[lane], total);
      store(gradient.gradient, start + column, g);
    });
  }
}

}  // namespace

void execute(const Queue& queue, const kernels::Softmax& softmax) {
  with_widest_group(softmax.columns, {softmax.in.data, softmax.out.data}, [&](auto width) {
    launch(queue, softmax.rows, threads_for_row(softmax.columns / width), softmax_rows_kernel<decltype(width)::value>,
           softmax);
  });
}

void execute(const Queue& queue, const kernels::SoftmaxGradient& gradient) {
  const kernels::Softmax& forward = gradient.forward;
  with_widest_group(forward.columns, {forward.out.data, gradient.upstream.data, gradient.gradient.data},
                    [&](auto width) {
                      launch(queue, forward.rows, threads_for_row(forward.columns / width),
                             softmax_rows_gradient_kernel<decltype(width)::value>, gradient);
                    });
}

}  // namespace ringfuse::cuda
