#include <ringfuse/core/cuda/grid.cuh>
#include <ringfuse/core/cuda/lanes.cuh>

namespace ringfuse::cuda {
namespace {

using kernels::Map;

/// All threads take the same branch for the formula and for each type.
template <class Value>
__global__ void strided_map_kernel(const Map map, RowSplit split, std::int64_t jobs) {
  for (std::int64_t job = thread_in_grid(); job < jobs; job += threads_in_grid()) {
    std::int64_t row = job;
    const Lanes lanes = split.lanes_of(split_off(row, split.groups));
    std::int64_t out_offset = 0;
    std::int64_t offsets[Map::max_inputs] = {};
    for (int dim = 1; dim < kernels::max_rank && row > 0; ++dim) {
      const std::int64_t index = split_off(row, map.extents.sizes[dim]);
      out_offset += index * map.out.strides[dim];
      for (int i = 0; i < Map::max_inputs; ++i) offsets[i] += index * map.inputs[i].strides[dim];
    }
    const auto read = [&](const kernels::StridedOperand& input, std::int64_t offset) {
      LaneValues<Value> values;
      values.fill(static_cast<Value>(input.constant));
      if (input.first.data != nullptr) values.read(input.first, offset, input.strides[0], lanes);
      return values;
    };
    LaneValues<Value> x = read(map.inputs[0], offsets[0]);
    LaneValues<Value> y = read(map.inputs[1], offsets[1]);
    LaneValues<Value> z = read(map.inputs[2], offsets[2]);
    kernels::with_formula<Value>(map.formula, [&](auto function) {
      for (int lane = 0; lane < wide; ++lane) x[lane] = function(x[lane], y[lane], z[lane]);
    });
    x.write(map.out.first, out_offset, map.out.strides[0], lanes);
  }
}

bool has_packed_rows(const kernels::StridedOperand& operand) {
  std::int64_t row_strides = 0;
  for (int dim = 1; dim < kernels::max_rank; ++dim) row_strides |= operand.strides[dim];
  return can_pack(operand.first, operand.strides[0], row_strides);
}

}  // namespace

void execute(const Queue& queue, const Map& map) {
  const RowSplit split(map.extents.sizes[0],
                       has_packed_rows(map.out) && std::ranges::all_of(map.inputs, has_packed_rows));
  const std::int64_t jobs = split.groups * map.extents.count(1);
  launch_threads(queue, jobs, map.is_exact ? strided_map_kernel<double> : strided_map_kernel<float>, map, split, jobs);
}

}  // namespace ringfuse::cuda
