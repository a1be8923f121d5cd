#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/core/kernels/window.hpp>

// Helpers that convolutions, pooling and interpolation share.

namespace ringfuse::ops {

/// An op's name for errors, and the number of spatial axes that it needs; 0 for any.
struct SpatialOp {
  std::string_view name;
  std::size_t axes = 0;
};

/// Whether a shape is [batch, spatial..., channels], with as many axes as the op needs. Only the batch may be empty.
bool has_spatial_axes(SpatialOp op, const Shape& shape);

/// As in "[batch, height, width, channels]".
std::string spatial_layout(SpatialOp op);

/// The lengths of the spatial axes. Throws an Error unless `has_spatial_axes`.
Shape spatial_lengths(SpatialOp op, const Shape& shape);

/// The window along each spatial axis, without `places`. Throws an Error for an option that is out of range.
std::vector<kernels::WindowAxis> window_axes(SpatialOp op, const Shape& shape, const PerAxis& size,
                                             const PerAxis& stride, const PerAxis& padding, const PerAxis& dilation);

/// Sets `places`. Throws an Error if the window does not fit.
void count_places(SpatialOp op, const Shape& shape, std::vector<kernels::WindowAxis>& axes, bool ceil_mode = false);

template <class Axis>
kernels::Geometry<Axis> geometry_of(std::int64_t batch, std::vector<Axis> axes, std::int64_t channels) {
  axes.insert(axes.begin(), 3 - axes.size(), Axis());
  return {batch, channels, axes[0], axes[1], axes[2]};
}

/// [batch, a length for each axis, channels].
template <class Axis>
Shape spatial_shape(std::int64_t batch, const std::vector<Axis>& axes, std::int64_t channels,
                    std::int64_t kernels::WindowAxis::*length = &kernels::WindowAxis::places) {
  Shape shape{batch};
  for (const kernels::WindowAxis& axis : axes) shape.push_back(axis.*length);
  shape.push_back(channels);
  return shape;
}

}  // namespace ringfuse::ops
