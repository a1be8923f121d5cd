#include <cfloat>
#include <cmath>
#include <type_traits>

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

  /// For 16-bit logits, a base of two is exact enough, and takes half the instructions.
  __device__ static float exponential(float x) {
    return std::is_same_v<Stored, float> ? expf(x) : exp2f(x * 1.44269504F);
  }

  struct Summary {
    float largest;
    float sum;  ///< Of the exponentials, relative to the largest.
    int prediction;
  };

  /// Takes one pass, in which each thread rescales its sum when it meets a larger logit.
  __device__ Summary summarize() const {
    Summary own{-FLT_MAX, 0, classes};
    for_thread_groups([&](const Group<Width>& logits, int column) {
      float largest = logits[0];
      for (int lane = 1; lane < Width; ++lane) largest = fmaxf(largest, logits[lane]);
      if (largest > own.largest) {
        own.sum *= exponential(own.largest - largest);
        own.largest = largest;
        for (int lane = Width - 1; lane >= 0; --lane)
          own.prediction = logits[lane] == largest ? column + lane : own.prediction;
      }
      for (int lane = 0; lane < Width; ++lane) own.sum += exponential(logits[lane] - own.largest);
    });
    const float largest = -reduce_block(-own.largest, Minimum());
    return {largest, reduce_block(own.sum * exponential(own.largest - largest), Plus()),
            reduce_block(own.largest == largest ? own.prediction : classes, Minimum())};
  }

  __device__ float sum_of_gaps(float largest) const {
    float gaps = 0;
    for_thread_groups([&](const Group<Width>& logits, int column) {
      for (int lane = 0; lane < Width; ++lane) gaps += column + lane < classes ? largest - logits[lane] : 0.0F;
    });
    return reduce_block(gaps, Plus());
  }

  /// Goes backwards, so that it starts with what is most likely still in the cache.
  __device__ void replace_by_gradient(int label, float log_sum, float smoothing, float scale) const {
    const float label_target = kernels::target_of(true, smoothing, classes);
    const float other_target = kernels::target_of(false, smoothing, classes);
    for (int column = size - (static_cast<int>(threadIdx.x) + 1) * Width; column >= 0;
         column -= static_cast<int>(blockDim.x) * Width) {
      Group<Width> group = load<Width>(values, column);
      if (column + Width <= classes && (label < column || label >= column + Width)) {
        for (int lane = 0; lane < Width; ++lane)
          group[lane] = (exponential(group[lane] - log_sum) - other_target) * scale;
      } else {
        for (int lane = 0; lane < Width; ++lane) {
          const float target = column + lane == label ? label_target : other_target;
          group[lane] = column + lane < classes ? (exponential(group[lane] - log_sum) - target) * scale : 0.0F;
        }
      }
      store(values, column, group);
    }
  }
};

/// One block per row. It reads the row twice, or three times with smoothing; the later reads come from cache.
template <int Width, class Stored>
__global__ void __launch_bounds__(4 * block_size) cross_entropy_kernel(CrossEntropy loss) {
  for (std::int64_t row = blockIdx.x; row < loss.rows; row += gridDim.x) {
    const LogitRow<Width, Stored> logits{static_cast<Stored*>(loss.logits.data) + row * loss.row_size(),
                                         static_cast<int>(loss.classes), static_cast<int>(loss.row_size())};
    // Read before the reductions, whose barriers keep other threads from overwriting it first.
    const float label_logit = loss.has_label(row) ? load<1>(logits.values, loss.labels[row])[0] : NAN;
    const auto [largest, sum, prediction] = logits.summarize();
    const float log_sum = logf(sum);
    const float gaps = loss.smoothing > 0 ? logits.sum_of_gaps(largest) : 0;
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
    const int threads = groups >= 16 * block_size  ? 4 * block_size
                        : groups >= 8 * block_size ? 2 * block_size
                                                   : threads_for_row(groups);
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
