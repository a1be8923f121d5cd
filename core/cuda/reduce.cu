#include <algorithm>
#include <bit>

#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/lanes.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::Reduce;

/// The threads of a block are [lines][strands][columns]. A line is one part of one stripe of one outer index. Its
/// strands take turns along the reduced axis, and their totals meet in shared memory. If there is no inner axis, a
/// thread's lanes run along the reduced one, and otherwise along the inner one.
struct ReducePlan {
  RowSplit split;
  bool is_along;
  std::int64_t steps;  ///< The loads that cover the reduced axis.
  int columns;
  int strands;
  std::int64_t stripes;
  std::int64_t parts;
  std::int64_t blocks;
};

ReducePlan plan_reduce(const Reduce& reduce) {
  constexpr std::int64_t threads_to_fill_a_gpu = 1 << 17;
  constexpr std::int64_t shortest_run = 4;
  constexpr std::int64_t longest_run = 128;  // More terms in one running total would cost accuracy.
  const auto power_up_to = [](std::int64_t wanted, int most) {
    return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(wanted, most)));
  };
  const kernels::Axes& sizes = reduce.sizes;
  const kernels::Axes& strides = reduce.strides;
  const bool is_along = sizes.inner == 1;
  const bool may_pack = is_along ? can_pack(reduce.in, strides.along, strides.outer)
                                 : can_pack(reduce.in, strides.inner, strides.outer | strides.along) &&
                                       can_pack(reduce.center, 1, 0) && can_pack(reduce.out, 1, 0);
  const RowSplit split(is_along ? sizes.along : sizes.inner, may_pack);
  const std::int64_t steps = is_along ? split.groups : sizes.along;
  const int columns = is_along ? 1 : power_up_to(split.groups, warp_size / 2);
  const int strands = power_up_to(divide_up(steps, shortest_run), block_size / columns);
  const std::int64_t stripes = is_along ? 1 : divide_up(split.groups, columns);
  const std::int64_t run = divide_up(steps, strands);
  const std::int64_t to_fill = threads_to_fill_a_gpu / (sizes.outer * stripes * columns * strands);
  const std::int64_t parts = std::max(divide_up(run, longest_run), std::min(to_fill, run / (2 * shortest_run)));
  const std::int64_t lines = sizes.outer * parts * stripes;
  return {split, is_along, steps, columns, strands, stripes, parts, divide_up(lines, block_size / (columns * strands))};
}

/// Leaves each line's totals with its first strand. All threads of the block must call it.
template <class Value>
__device__ void fold_strands(const ReducePlan& plan, kernels::Fold fold, int strand, LaneValues<Value>& totals) {
  __shared__ Value shared[wide][block_size];
  const int lanes = plan.is_along ? 1 : wide;
  for (int half = plan.strands / 2; half > 0; half /= 2) {
    // A thread writes its place once, after its last fold, so one barrier a round is enough.
    for (int lane = 0; lane < wide; ++lane) {
      if (lane < lanes && strand >= half && strand < 2 * half) shared[lane][threadIdx.x] = totals[lane];
    }
    __syncthreads();
    for (int lane = 0; lane < wide; ++lane) {
      if (lane < lanes && strand < half)
        totals[lane] = kernels::folded(fold, totals[lane], shared[lane][threadIdx.x + half * plan.columns]);
    }
  }
  if (plan.strands > 1) __syncthreads();  // Before the next job writes again.
}

template <class Value>
__global__ void strided_reduce_kernel(const Reduce reduce, const ReducePlan plan) {
  const kernels::Fold kind = kernels::fold_of(reduce.statistic);
  const kernels::Axes& strides = reduce.strides;
  const int thread = static_cast<int>(threadIdx.x);
  const int strand = thread / plan.columns % plan.strands;
  for (std::int64_t job = blockIdx.x; job < plan.blocks; job += gridDim.x) {
    std::int64_t outer = (job * block_size + thread) / (plan.columns * plan.strands);
    const std::int64_t group = split_off(outer, plan.stripes) * plan.columns + thread % plan.columns;
    const std::int64_t part = split_off(outer, plan.parts);
    const bool is_active = outer < reduce.sizes.outer && group < plan.split.groups;
    const Lanes results = plan.is_along ? Lanes{0, 1, 1, false} : plan.split.lanes_of(group);

    LaneValues<Value> totals;
    LaneValues<Value> centers;
    totals.fill(kernels::neutral_of(kind));
    centers.fill(0);
    if (is_active && reduce.center.data != nullptr) centers.read(reduce.center, outer * reduce.sizes.inner, 1, results);
    for (std::int64_t step = part * plan.strands + strand; is_active && step < plan.steps;
         step += plan.parts * plan.strands) {
      const Lanes lanes = plan.is_along ? plan.split.lanes_of(step) : results;
      LaneValues<Value> x;
      x.read(reduce.in, strides.offset(outer, plan.is_along ? 0 : step, 0),
             plan.is_along ? strides.along : strides.inner, lanes);
      kernels::with_statistic<Value>(reduce.statistic, [&](auto fold, auto term) {
        for (int lane = 0; lane < wide; ++lane) {
          const Value value =
              term(x[lane], centers[lane], static_cast<Value>(plan.is_along ? lanes.column(lane) : step));
          if (lanes.is_packed || lanes.has(lane))
            totals[lane] = kernels::folded(decltype(fold)::value, totals[lane], value);
        }
      });
    }
    for (int lane = 1; lane < wide; ++lane) {
      if (plan.is_along) totals[0] = kernels::folded(kind, totals[0], totals[lane]);
    }
    fold_strands(plan, kind, strand, totals);
    if (!is_active || strand != 0) continue;
    for (int lane = 0; lane < wide; ++lane) totals[lane] /= static_cast<Value>(reduce.divisor);
    totals.write(reduce.out, (outer * plan.parts + part) * reduce.sizes.inner, 1, results);
  }
}

}  // namespace

void execute(const Queue& queue, const Reduce& reduce) {
  const ReducePlan plan = plan_reduce(reduce);
  const auto kernel = reduce.is_exact ? strided_reduce_kernel<double> : strided_reduce_kernel<float>;
  if (plan.parts == 1) return launch(queue, plan.blocks, block_size, kernel, reduce, plan);

  const std::int64_t count = reduce.sizes.outer * plan.parts * reduce.sizes.inner;
  const std::shared_ptr<void> partials = queue.scratch.allocate(count * size_of(reduce.partial_type()));
  launch(queue, plan.blocks, block_size, kernel, reduce.into(partials.get()), plan);
  execute(queue, reduce.of_partials(partials.get(), plan.parts));
}

}  // namespace ringfuse::cuda
