#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include <fmt/format.h>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/kernels/kernel.hpp>
#include <ringfuse/core/strided_launch.hpp>

namespace ringfuse {
namespace {

void check_operand(const StridedTensor& tensor, const Device& device) {
  if (&tensor.device() != &device) throw Error("the inputs of an op are on different devices");
  if (tensor.type() <= DType::int32) return;
  throw Error(fmt::format("an op got a tensor of type {}, but ops take only fp32, fp16, bf16, int32 and uint8",
                          name_of(tensor.type())));
}

/// The stride along the dimension that has `depth` others inside it, with broadcasting.
std::int64_t stride_at_depth(const StridedTensor& tensor, std::int64_t depth) {
  const std::int64_t dim = tensor.rank() - 1 - depth;
  return dim < 0 || tensor.shape[dim] == 1 ? 0 : tensor.strides[dim];
}

struct OperandToFill {
  const StridedTensor* tensor;
  kernels::StridedOperand* operand;
};

/// Fills in the operands, and merges the dimensions of `shape` that continue each other in all of them.
kernels::Extents merge_dimensions(const Shape& shape, std::span<const OperandToFill> operands) {
  kernels::Extents extents;
  int rank = 0;
  for (std::int64_t depth = 0; depth < std::ssize(shape); ++depth) {
    const std::int64_t size = shape[shape.size() - 1 - depth];
    if (size == 1) continue;
    const auto continues = [&](const OperandToFill& each) {
      return stride_at_depth(*each.tensor, depth) == each.operand->strides[rank - 1] * extents.sizes[rank - 1];
    };
    if (rank > 0 && std::ranges::all_of(operands, continues)) {
      extents.sizes[rank - 1] *= size;
      continue;
    }
    if (rank == kernels::max_rank) {
      throw Error(fmt::format(
          "an op on the shape {} permutes or broadcasts more than {} dimensions. Merge some with reshape first",
          to_string(shape), kernels::max_rank));
    }
    for (const OperandToFill& each : operands) each.operand->strides[rank] = stride_at_depth(*each.tensor, depth);
    extents.sizes[rank++] = size;
  }
  for (const OperandToFill& each : operands) each.operand->first = each.tensor->operand();
  extents.rank = std::max(rank, 2);
  return extents;
}

/// Whether a row of the tensor takes one value from each of many cache lines, which a tiled copy reads much faster.
bool is_large_and_transposed(const StridedTensor& tensor) {
  if (tensor.rank() < 2 || tensor.strides.back() < 16 || tensor.shape.back() < 16) return false;
  for (std::int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.strides[dim] == 1 && tensor.shape[dim] >= 16) return tensor.size() >= 16384;
  }
  return false;
}

struct MergedAxis {
  std::int64_t size = 1;
  std::int64_t stride = 0;
  std::int64_t out_stride = 0;  ///< 0 for one that is reduced.
};

/// Fills in the sizes and strides, if `in` can be read as [outer, along, inner] with the results in that order.
bool fit_axes(const StridedTensor& in, const StridedTensor& out, kernels::Reduce& reduce) {
  std::vector<MergedAxis> axes;  // Innermost first.
  for (std::int64_t dim = in.rank() - 1; dim >= 0; --dim) {
    if (in.shape[dim] == 1) continue;
    const MergedAxis axis{in.shape[dim], in.strides[dim], out.shape[dim] == 1 ? 0 : out.strides[dim]};
    axes.insert(std::ranges::upper_bound(axes, axis.stride, {}, &MergedAxis::stride), axis);
  }
  auto next = axes.begin();
  const auto take = [&](std::int64_t out_stride) {
    MergedAxis merged{1, next != axes.end() ? next->stride : 0};
    for (; next != axes.end() && next->stride == merged.stride * merged.size &&
           next->out_stride == out_stride * merged.size;
         ++next)
      merged.size *= next->size;
    return merged;
  };
  const MergedAxis inner = take(1);
  const MergedAxis along = take(0);
  const MergedAxis outer = take(inner.size);
  reduce.sizes = {outer.size, along.size, inner.size};
  reduce.strides = {outer.stride, along.stride, inner.stride};
  return next == axes.end();
}

/// The shape after reducing only the run of neighbouring dimensions that removes the most values.
Shape after_largest_run(const Shape& in, const Shape& out) {
  Shape best = in;
  Shape current = in;
  for (std::size_t dim = 0; dim < in.size(); ++dim) {
    if (out[dim] != 1) current = in;
    current[dim] = out[dim];
    if (element_count(current) < element_count(best)) best = current;
  }
  return best;
}

}  // namespace

void launch_map(const kernels::Formula& formula, std::initializer_list<MapInput> inputs, const StridedTensor& out) {
  Device& device = out.device();
  check_operand(out, device);
  kernels::Map map{formula};
  std::array<OperandToFill, 1 + kernels::Map::max_inputs> operands{{{&out, &map.out}}};
  std::array<StridedTensor, kernels::Map::max_inputs> copies;
  std::size_t count = 1;
  bool needs_fp64 = out.type() == DType::int32 || formula.function == kernels::Function::identity;
  for (const MapInput& input : inputs) {
    StridedTensor& copy = copies[map.input_count];
    kernels::StridedOperand& operand = map.inputs[map.input_count++];
    operand.constant = input.constant;
    if (!input.tensor) continue;
    check_operand(input.tensor, device);
    if (is_large_and_transposed(input.tensor)) copy = input.tensor.unexpanded().dense();
    operands[count++] = {copy ? &copy : &input.tensor, &operand};
    needs_fp64 = needs_fp64 || input.tensor.type() == DType::int32;
  }
  if (out.size() == 0) return;
  map.is_exact = needs_fp64 && is_integer(out.type());
  map.extents = merge_dimensions(out.shape, std::span(operands).first(count));
  device.compute_stream().launch(map);
}

void launch_copy(const StridedTensor& from, const StridedTensor& to) {
  check_operand(from, to.device());
  if (to.size() == 0) return;
  kernels::StridedCopy copy;
  copy.extents = merge_dimensions(to.shape, {{{&from, &copy.from}, {&to, &copy.to}}});
  // The back ends work on the two innermost dimensions at a time, so the one along which `from` is dense comes second.
  for (int dim = 2; dim < copy.extents.rank; ++dim) {
    if (copy.from.strides[dim] != 1) continue;
    std::swap(copy.extents.sizes[1], copy.extents.sizes[dim]);
    std::swap(copy.from.strides[1], copy.from.strides[dim]);
    std::swap(copy.to.strides[1], copy.to.strides[dim]);
  }
  to.device().compute_stream().launch(copy);
}

void launch_reduce(kernels::Statistic statistic, const StridedTensor& in, const Tensor& out, const Tensor& center,
                   double divisor) {
  check_operand(in, out.device());
  if (in.size() == 0) return StridedTensor(out).fill(kernels::neutral_of(kernels::fold_of(statistic)) / divisor);
  const bool is_exact = out.type() == DType::int32;
  kernels::Reduce reduce{statistic, is_exact, {}, in.operand(), {}, center.operand(), out.operand(), divisor};
  if (fit_axes(in, out, reduce)) return out.stream().launch(reduce);

  const Shape partial_shape = after_largest_run(in.shape, out.shape());
  if (partial_shape == out.shape()) return launch_reduce(statistic, in.dense(), out, center, divisor);
  const Tensor partial = Tensor::empty(out.device(), partial_shape, is_exact ? DType::int32 : DType::fp32);
  launch_reduce(statistic, in, partial, center ? StridedTensor(center).expand(partial_shape).dense() : center);
  launch_reduce(kernels::joining(statistic), partial, out, {}, divisor);
}

}  // namespace ringfuse
