#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>

#include <ringfuse/core/shape.hpp>

namespace ringfuse::image {

struct Size {
  std::int64_t height = 0;
  std::int64_t width = 0;

  bool operator==(const Size&) const = default;
};

struct Box {
  Range rows;
  Range columns;

  bool operator==(const Box&) const = default;
};

constexpr Box box_of(Size size) { return {{0, size.height}, {0, size.width}}; }

/// ITU-R 601, rounded as Pillow does it.
template <std::unsigned_integral Value>
constexpr Value luma(Value red, Value green, Value blue) {
  return static_cast<Value>((red * 19595U + green * 38470U + blue * 7471U + 0x8000U) >> 16U);
}

constexpr double luma(double red, double green, double blue) { return 0.299 * red + 0.587 * green + 0.114 * blue; }

/// How to treat transparency: blend the image onto a background that shows it, as a viewer does; drop the alpha
/// channel; or blend it onto white.
enum class Alpha : std::uint8_t { blend, drop, white };

enum class Filter : std::uint8_t { bilinear, bicubic };

/// A view of a rectangle of pixels, channels-last. It does not own them.
template <class Value>
struct Picture {
  const Value* values = nullptr;
  Box box;  ///< Where they are in the image.
  std::int64_t channels = 1;

  const Value* at(std::int64_t row, std::int64_t column) const {
    return values + ((row - box.rows.begin) * box.columns.size + column - box.columns.begin) * channels;
  }
};

/// The picture must have three channels.
template <class Value>
bool has_colour(const Picture<Value>& picture) {
  const Value* end = picture.values + 3 * picture.box.rows.size * picture.box.columns.size;
  for (const Value* pixel = picture.values; pixel < end; pixel += 3) {
    const auto [least, most] = std::minmax({pixel[0], pixel[1], pixel[2]});
    if (most - least > 2) return true;  // A JPEG's rounding gives less.
  }
  return false;
}

}  // namespace ringfuse::image
