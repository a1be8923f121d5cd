#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

// A block has a segment.

namespace ringfuse::cuda {
namespace {

using kernels::Segment;

/// Calls `work(width, index)` on this thread's groups of the segment, and on its one of the values that fill no group.
template <class Work>
__device__ void for_own_groups(const Segment& segment, const Work& work) {
  const int whole = segment.count - segment.count % wide;
  const int thread = static_cast<int>(threadIdx.x);
  for (int first = thread * wide; first < whole; first += block_size * wide) {
    work(std::integral_constant<int, wide>(), segment.offset + first);
  }
  if (whole + thread < segment.count) work(std::integral_constant<int, 1>(), segment.offset + whole + thread);
}

__global__ void squares_kernel(kernels::SegmentSquares squares) {
  const float unscale = 1 / squares.state->loss_scale;
  for (std::int64_t job = blockIdx.x; job < squares.segment_count; job += gridDim.x) {
    float sum = 0;
    for_own_groups(squares.segments[job], [&](auto width, std::int64_t index) {
      constexpr int lanes = decltype(width)::value;
      const Group<lanes> gradients = load<lanes>(squares.gradients, index);
      for (int lane = 0; lane < lanes; ++lane) sum += (gradients[lane] * unscale) * (gradients[lane] * unscale);
    });
    sum = reduce_block(sum, Plus());
    if (threadIdx.x == 0) squares.sums[job] = sum;
  }
}

__global__ void checksum_kernel(kernels::SegmentChecksums checksums) {
  for (std::int64_t job = blockIdx.x; job < checksums.segment_count; job += gridDim.x) {
    const Segment segment = checksums.segments[job];
    std::uint32_t sum = 0;
    for (std::int64_t i = threadIdx.x; i < segment.count; i += block_size) sum += checksums.term(segment.offset + i);
    sum = reduce_block(sum, Plus());
    if (threadIdx.x == 0) checksums.sums[job] = sum;
  }
}

__global__ void judge_kernel(kernels::JudgeStep judge) {
  double total = 0;
  std::int64_t first_bad = judge.segment_count;
  for (std::int64_t segment = threadIdx.x; segment < judge.segment_count; segment += blockDim.x) {
    const float sum = judge.sums[segment];
    total += sum;
    if (!(sum < INFINITY) && segment < first_bad) first_bad = segment;
  }
  total = reduce_block(total, Plus());
  first_bad = reduce_block(first_bad, Least());
  if (threadIdx.x == 0) judge.decide(total, first_bad);
}

__global__ void sgd_kernel(kernels::SgdUpdate sgd) {
  const kernels::UpdateTarget& target = sgd.target;
  if (target.state->skip) return;
  const float factor = target.state->gradient_factor;
  for (std::int64_t job = blockIdx.x; job < target.segment_count; job += gridDim.x) {
    const Segment segment = target.segments[job];
    if (target.leaves_alone(segment)) continue;
    for_own_groups(segment, [&](auto width, std::int64_t index) {
      constexpr int lanes = decltype(width)::value;
      const Group<lanes> gradients = load<lanes>(target.gradients, index);
      Group<lanes> weights = load<lanes>(target.weights, index);
      Group<lanes> velocities = load<lanes>(sgd.velocities, index);
      for (int lane = 0; lane < lanes; ++lane) {
        sgd.formula(gradients[lane] * factor, segment.decays, weights[lane], velocities[lane]);
      }
      store(target.weights, index, weights);
      store(sgd.velocities, index, velocities);
      if (target.half_weights.data != nullptr) store(target.half_weights, index, weights);
    });
  }
}

}  // namespace

void execute(const Queue& queue, const kernels::SegmentSquares& squares) {
  launch(queue, squares.segment_count, block_size, squares_kernel, squares);
}

void execute(const Queue& queue, const kernels::SegmentChecksums& checksums) {
  launch(queue, checksums.segment_count, block_size, checksum_kernel, checksums);
}

void execute(const Queue& queue, const kernels::JudgeStep& judge) { launch(queue, 1, block_size, judge_kernel, judge); }

void execute(const Queue& queue, const kernels::SgdUpdate& update) {
  launch(queue, update.target.segment_count, block_size, sgd_kernel, update);
}

}  // namespace ringfuse::cuda
