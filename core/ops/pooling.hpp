#pragma once

#include <vector>

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/window.hpp>

// Pooling and interpolation of [batch, spatial..., channels], with one to three spatial axes. The ops without a number
// in their names take any of those, and the others check it.

namespace ringfuse::ops {

struct MaxPoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};  ///< The kernel's size, unless it is given.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  bool ceil_mode = false;
};

Variable max_pool(const Variable& x, const MaxPoolOptions& options);
Variable max_pool1d(const Variable& x, const MaxPoolOptions& options);
Variable max_pool3d(const Variable& x, const MaxPoolOptions& options);

/// Pools with a square Window, whose stride is 1 unless it is given. With `Activation::relu` it equals ReLU followed by
/// pooling, at a fraction of the work.
Variable max_pool2d(const Variable& images, Window window, Activation activation = Activation::none);

/// The second overload is a template, so that braces without names mean a Window.
template <class = void>
Variable max_pool2d(const Variable& images, const MaxPoolOptions& options);

struct AvgPoolOptions {
  PerAxis kernel_size{};
  PerAxis stride{};  ///< The kernel's size, unless it is given.
  PerAxis padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

Variable avg_pool(const Variable& x, const AvgPoolOptions& options);
Variable avg_pool1d(const Variable& x, const AvgPoolOptions& options);
Variable avg_pool2d(const Variable& x, const AvgPoolOptions& options);
Variable avg_pool3d(const Variable& x, const AvgPoolOptions& options);

Variable adaptive_avg_pool(const Variable& x, const PerAxis& output_size);
Variable adaptive_avg_pool1d(const Variable& x, const PerAxis& output_size);
Variable adaptive_avg_pool2d(const Variable& x, const PerAxis& output_size);
Variable adaptive_avg_pool3d(const Variable& x, const PerAxis& output_size);

/// `linear` takes any number of spatial axes; `bilinear` needs two, and `trilinear` three.
enum class Interpolation : std::uint8_t { nearest, nearest_exact, linear, bilinear, trilinear, area };

/// Give either `size` or `scale_factor`.
struct InterpolateOptions {
  PerAxis size{};
  std::vector<double> scale_factor{};  ///< One for all axes, as in {2}, or one for each.
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  ///< For the linear modes.
};

Variable interpolate(const Variable& x, const InterpolateOptions& options);

}  // namespace ringfuse::ops
