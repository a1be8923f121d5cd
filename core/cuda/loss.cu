#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::CrossEntropy;
using kernels::CrossEntropyGradient;

/// Rows may be past 2^31 values into the logits, but within one 32 bits will do, and take fewer instructions.
template <int Width, class Stored>
struct LogitRow {
  Stored* values;
  int classes;
  int size;

  /// Calls `visit(group, column)` on this thread's groups of logits. Padding reads as minus infinity.
  template <class Visit>
  __device__ void for_thread_groups(const Visit& visit) const {
    const int whole = classes - classes % Width;
    int column = static_cast<int>(threadIdx.x) * Width;
    for (; column < whole; column += static_cast<int>(blockDim.x) * Width) visit(load<Width>(values, column), column);
    if (column >= classes) return;
    Group<Width> last = load<Width>(values, column);
    for (int lane = 0; lane < Width; ++lane) last[lane] = column + lane < classes ? last[lane] : -INFINITY;
    visit(last, column);
  }

  __device__ float largest() const {
    float own = -INFINITY;
    for_thread_groups([&](const Group<Width>& logits, int /*column*/) {
      for (int lane = 0; lane < Width; ++lane) own = fmaxf(own, logits[lane]);
    });
    return -reduce_block(-own, Minimum());
  }

  __device__ void replace_by_gradient(int label, float log_sum, float smoothing, float scale) const {
    const float label_target = kernels::target_of(true, smoothing, classes);
    const float other_target = kernels::target_of(false, smoothing, classes);
    for (int column = static_cast<int>(threadIdx.x) * Width; column < size;
         column += static_cast<int>(blockDim.x) * Width) {
      Group<Width> group = load<Width>(values, column);
      for (int lane = 0; lane < Width; ++lane) {
        const float target = column + lane == label ? label_target : other_target;
        group[lane] = column + lane < classes ? kernels::logit_gradient(group[lane], log_sum, target, scale) : 0.0F;
      }
      store(values, column, group);
    }
  }
};

/// One block per row. It reads the row up to three times; the later reads come from cache.
template <int Width, class Stored>
__global__ void cross_entropy_kernel(CrossEntropy loss) {
  for (std::int64_t row = blockIdx.x; row < loss.rows; row += gridDim.x) {
    const LogitRow<Width, Stored> logits{static_cast<Stored*>(loss.logits.data) + row * loss.row_size(),
                                         static_cast<int>(loss.classes), static_cast<int>(loss.row_size())};
    // Read before the reductions, whose barriers keep other threads from overwriting it first.
    const float label_logit = loss.has_label(row) ? load<1>(logits.values, loss.labels[row])[0] : NAN;
    const float largest = logits.largest();

    float sum = 0;
    float gaps = 0;
    int prediction = logits.classes;
    logits.for_thread_groups([&](const Group<Width>& group, int column) {
      for (int lane = 0; lane < Width; ++lane) {
        sum += expf(group[lane] - largest);
        if (loss.smoothing > 0 && column + lane < logits.classes) gaps += largest - group[lane];
        if (group[lane] == largest && column + lane < prediction) prediction = column + lane;
      }
    });
    const float log_sum = logf(reduce_block(sum, Plus()));
    if (loss.smoothing > 0) gaps = reduce_block(gaps, Plus());
    prediction = reduce_block(prediction, Minimum());
    if (threadIdx.x == 0) loss.finalize(row, largest, log_sum, gaps, label_logit, prediction);
    if (loss.gradient_scale != 0)
      logits.replace_by_gradient(loss.labels[row], largest + log_sum, loss.smoothing, loss.gradient_scale);
  }
}

template <int Width>
__global__ void cross_entropy_gradient_kernel(CrossEntropyGradient loss) {
  const std::int64_t count = loss.rows * loss.classes;
  for (std::int64_t index = thread_in_grid() * Width; index < count; index += threads_in_grid() * Width) {
    const std::int64_t row = index / loss.classes;
    const float scale = loss.scale_of(row);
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
  with_widest_group(loss.row_size(), {loss.logits.data}, [&](auto width) {
    constexpr int lanes = decltype(width)::value;
    // Large blocks keep few rows in flight, so that those stay in cache.
    const std::int64_t groups = loss.row_size() / lanes;
    const int threads = groups >= 8 * block_size ? 2 * block_size : threads_for_row(groups);
    const DType type = loss.logits.type;
    launch(queue, loss.rows, threads,
           type == DType::fp16   ? cross_entropy_kernel<lanes, __half>
           : type == DType::bf16 ? cross_entropy_kernel<lanes, __nv_bfloat16>
                                 : cross_entropy_kernel<lanes, float>,
           loss);
  });
}

void execute(const Queue& queue, const CrossEntropyGradient& loss) {
  with_widest_group(loss.classes, {loss.logits.data, loss.gradient.data}, [&](auto width) {
    launch_threads(queue, loss.rows * loss.classes / width, cross_entropy_gradient_kernel<decltype(width)::value>,
                   loss);
  });
}

}  // namespace ringfuse::cuda
