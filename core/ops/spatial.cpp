#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/ops/spatial.hpp>

namespace ringfuse::ops {

bool has_spatial_axes(SpatialOp op, const Shape& shape) {
  return shape.size() >= 3 && shape.size() <= 5 && (op.axes == 0 || shape.size() == op.axes + 2) &&
         std::all_of(shape.begin() + 1, shape.end(), [](std::int64_t length) { return length > 0; });
}

std::string spatial_layout(SpatialOp op) {
  constexpr std::array names{"1 to 3 spatial axes", "length", "height, width", "depth, height, width"};
  return fmt::format("[batch, {}, channels]", names.at(op.axes));
}

Shape spatial_lengths(SpatialOp op, const Shape& shape) {
  if (!has_spatial_axes(op, shape))
    throw Error(fmt::format("{}: got {}, but needs {}", op.name, to_string(shape), spatial_layout(op)));
  return {shape.begin() + 1, shape.end() - 1};
}

std::vector<kernels::WindowAxis> window_axes(SpatialOp op, const Shape& shape, const PerAxis& size,
                                             const PerAxis& stride, const PerAxis& padding, const PerAxis& dilation) {
  using kernels::WindowAxis;
  std::vector<WindowAxis> axes;
  for (const std::int64_t length : spatial_lengths(op, shape)) axes.push_back({.length = length});
  const auto set = [&](std::int64_t WindowAxis::*field, const PerAxis& option, const char* name, std::int64_t least) {
    constexpr std::int64_t most = 1 << 20;  // So that no product of three overflows.
    const Shape values = option.for_axes(axes.size(), op.name, name);
    if (std::ranges::min(values) < least || std::ranges::max(values) > most) {
      throw Error(
          fmt::format("{}: {} is {}, but must be from {} to {}", op.name, name, to_string(values), least, most));
    }
    for (std::size_t i = 0; i < axes.size(); ++i) axes[i].*field = values[i];
  };
  set(&WindowAxis::size, size, "kernel_size", 1);
  set(&WindowAxis::stride, stride, "stride", 1);
  set(&WindowAxis::padding, padding, "padding", 0);
  set(&WindowAxis::dilation, dilation, "dilation", 1);
  return axes;
}

void count_places(SpatialOp op, const Shape& shape, std::vector<kernels::WindowAxis>& axes, bool ceil_mode) {
  for (kernels::WindowAxis& axis : axes) {
    axis.places =
        Window{axis.span(), axis.stride, axis.padding}.places(axis.length + (ceil_mode ? axis.stride - 1 : 0));
    // As in PyTorch, no window may start past the input.
    if (ceil_mode && (axis.places - 1) * axis.stride >= axis.length + axis.padding) --axis.places;
    if (axis.places > 0) continue;
    throw Error(fmt::format("{}: a window that spans {} with a padding of {} does not fit the {} grid of {}", op.name,
                            axis.span(), axis.padding, fmt::join(spatial_lengths(op, shape), "x"), to_string(shape)));
  }
}

}  // namespace ringfuse::ops
