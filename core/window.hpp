#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include <ringfuse/core/formula.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse {

/// An option of a convolution or a pooling: one value for all spatial axes, as in 2, or one for each, as in {1, 2, 2}.
class PerAxis {
 public:
  PerAxis() = default;
  // NOLINTBEGIN(google-explicit-constructor): options are written as plain values.
  PerAxis(std::int64_t all) : values_{all} {}
  PerAxis(std::initializer_list<std::int64_t> each) : values_(each) {}
  PerAxis(Shape each) : values_(std::move(each)) {}
  // NOLINTEND(google-explicit-constructor)

  bool empty() const { return values_.empty(); }

  /// Internal. A value for each axis. Throws an Error that names the op and the option if their number is wrong.
  Shape for_axes(std::size_t axes, std::string_view op, std::string_view option) const;

 private:
  Shape values_;
};

/// The square window of a convolution or a pooling.
struct Window {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;

  /// The output's length for an input side of this length.
  RINGFUSE_FORMULA std::int64_t places(std::int64_t side) const {
    return side + 2 * padding < size ? 0 : (side + 2 * padding - size) / stride + 1;
  }
};

}  // namespace ringfuse
