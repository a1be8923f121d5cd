#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::CrossEntropy;
using kernels::CrossEntropyGradient;

/// A block has a row. It reads the row twice; the second time is from cache.
template <int Width>
__global__ void cross_entropy_kernel(CrossEntropy loss) {
  for (std::int64_t row = blockIdx.x; row < loss.rows; row += gridDim.x) {
    float largest = -INFINITY;
    for_own_values<Width>(loss.logits, row * loss.classes, loss.classes,
                          [&](float logit, std::int64_t /*index*/) { largest = fmaxf(largest, logit); });
    largest = -reduce_block(-largest, Least());

    float sum = 0;
    float gaps = 0;
    std::int64_t guess = loss.classes;
    for_own_values<Width>(loss.logits, row * loss.classes, loss.classes, [&](float logit, std::int64_t index) {
      sum += expf(logit - largest);
      gaps += largest - logit;
      if (logit == largest && index < guess) guess = index;
    });
    sum = reduce_block(sum, Plus());
    if (loss.smoothing > 0) gaps = reduce_block(gaps, Plus());
    guess = reduce_block(guess, Least());
    if (threadIdx.x != 0) continue;
    const float of_label = loss.has_label(row) ? load<1>(loss.logits, row * loss.classes + loss.labels[row])[0] : NAN;
    loss.conclude(row, largest, logf(sum), gaps, of_label, guess);
  }
}

template <int Width>
__global__ void cross_entropy_gradient_kernel(CrossEntropyGradient loss) {
  const float scale = *loss.upstream * loss.factor;
  const std::int64_t count = loss.rows * loss.classes;
  for (std::int64_t index = thread_in_grid() * Width; index < count; index += threads_in_grid() * Width) {
    const std::int64_t row = index / loss.classes;
    const std::int64_t labelled = row * loss.classes + loss.labels[row];
    Group<Width> group = load<Width>(loss.logits, index);
    for (int lane = 0; lane < Width; ++lane) {
      group[lane] = loss.formula(group[lane], loss.log_sums[row], index + lane == labelled, scale);
    }
    store(loss.gradient, index, group);
  }
}

}  // namespace

void execute(const Queue& queue, const CrossEntropy& loss) {
  with_widest_group(loss.classes, {loss.logits.data}, [&](auto width) {
    launch(queue, loss.rows, threads_for_row(loss.classes / width), cross_entropy_kernel<decltype(width)::value>, loss);
  });
}

void execute(const Queue& queue, const CrossEntropyGradient& loss) {
  with_widest_group(loss.classes, {loss.logits.data, loss.gradient.data}, [&](auto width) {
    launch_threads(queue, loss.rows * loss.classes / width, cross_entropy_gradient_kernel<decltype(width)::value>,
                   loss);
  });
}

}  // namespace ringfuse::cuda
