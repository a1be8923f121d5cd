#include <cmath>

#include <ringfuse/core/cuda/access.cuh>
#include <ringfuse/core/cuda/grid.cuh>

// One block per segment.

namespace ringfuse::cuda {
namespace {

using kernels::Segment;

/// Calls `work(width, index)` on this thread's groups of the segment, and on its value, if any, of the remainder that
/// fills no group.
template <class Work>
__device__ void for_thread_groups(const Segment& segment, const Work& work) {
  const int whole = segment.count - segment.count % wide;
  const int thread = static_cast<int>(threadIdx.x);
  for (int first = thread * wide; first < whole; first += block_size * wide) {
    work(std::integral_constant<int, wide>(), segment.offset + first);
  }
  if (whole + thread < segment.count) work(std::integral_constant<int, 1>(), segment.offset + whole + thread);
}

__global__ void squares_kernel(kernels::SegmentSquares squares) {
  const float unscale = squares.scale != nullptr ? 1 / *squares.scale : 1;
  for (std::int64_t job = blockIdx.x; job < squares.segment_count; job += gridDim.x) {
    float sum = 0;
    for_thread_groups(squares.segments[job], [&](auto width, std::int64_t index) {
      constexpr int lanes = decltype(width)::value;
      const Group<lanes> values = load<lanes>(squares.values, index);
      for (int lane = 0; lane < lanes; ++lane) sum += (values[lane] * unscale) * (values[lane] * unscale);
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

__global__ void decide_step_kernel(kernels::DecideStep decision) {
  double total = 0;
  std::int64_t first_bad = decision.segment_count;
  for (std::int64_t segment = threadIdx.x; segment < decision.segment_count; segment += blockDim.x) {
    const float sum = decision.sums[segment];
    total += sum;
    if (!(sum < INFINITY) && segment < first_bad) first_bad = segment;
  }
  total = reduce_block(total, Plus());
  first_bad = reduce_block(first_bad, Minimum());
  if (threadIdx.x == 0) decision.decide(total, first_bad);
}

/// Reads the segment once for each magnitude; the later times are from cache.
__global__ void ranges_kernel(kernels::SegmentRanges ranges) {
  for (std::int64_t job = blockIdx.x; job < ranges.segment_count; job += gridDim.x) {
    const Segment segment = ranges.segments[job];
    for (int magnitude = 0; magnitude < kernels::magnitude_count; ++magnitude) {
      int found = 0;
      for_thread_columns<1>(segment.count, [&](std::int64_t i) {
        found += kernels::SegmentRanges::magnitude_of(ranges.values[segment.offset + i]) == magnitude ? 1 : 0;
      });
      found = reduce_block(found, Plus());
      if (threadIdx.x == 0) ranges.counts[job * kernels::magnitude_count + magnitude] += found;
    }
  }
}

template <class Rule>
__global__ void update_kernel(kernels::Update<Rule> update) {
  const kernels::UpdateTarget& target = update.target;
  if (target.state->skip) return;
  for (std::int64_t job = blockIdx.x; job < target.segment_count; job += gridDim.x) {
    const Segment segment = target.segments[job];
    if (target.is_unused(segment.tensor)) continue;
    const auto formula = update.rule.at(segment, *target.state);
    for_thread_groups(segment, [&](auto width, std::int64_t index) {
      constexpr int lanes = decltype(width)::value;
      Group<lanes> gradients = load<lanes>(target.gradients, index);
      Group<lanes> weights = load<lanes>(target.weights, index);
      Group<lanes> firsts = Rule::moments >= 1 ? load<lanes>(update.first_moments, index) : filled_with<lanes>(0);
      Group<lanes> seconds = Rule::moments >= 2 ? load<lanes>(update.second_moments, index) : filled_with<lanes>(0);
      for (int lane = 0; lane < lanes; ++lane) formula(gradients[lane], weights[lane], firsts[lane], seconds[lane]);
      if (Rule::moments >= 1) store(update.first_moments, index, firsts);
      if (Rule::moments >= 2) store(update.second_moments, index, seconds);
      if (!Rule::moves_weights) return store(target.gradients, index, gradients);
      store(target.weights, index, weights);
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

void execute(const Queue& queue, const kernels::DecideStep& decision) {
  launch(queue, 1, block_size, decide_step_kernel, decision);
}

void execute(const Queue& queue, const kernels::SegmentRanges& ranges) {
  launch(queue, ranges.segment_count, block_size, ranges_kernel, ranges);
}

template <class Rule>
void execute(const Queue& queue, const kernels::Update<Rule>& update) {
  launch(queue, update.target.segment_count, block_size, update_kernel<Rule>, update);
}

template void execute(const Queue&, const kernels::Update<kernels::SgdRule>&);
template void execute(const Queue&, const kernels::Update<kernels::AdamRule<true>>&);
template void execute(const Queue&, const kernels::Update<kernels::AdamRule<false>>&);
template void execute(const Queue&, const kernels::Update<kernels::LambStepRule>&);

}  // namespace ringfuse::cuda
