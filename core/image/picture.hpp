#pragma once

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
constexpr std::uint8_t luma(std::uint8_t red, std::uint8_t green, std::uint8_t blue) {
  return static_cast<std::uint8_t>((red * 19595U + green * 38470U + blue * 7471U + 0x8000U) >> 16U);
}

constexpr float luma(float red, float green, float blue) { return 0.299F * red + 0.587F * green + 0.114F * blue; }

/// Some pixels of an image, row by row with their channels together. It does not own them.
template <class Value>
struct Picture {
  const Value* values = nullptr;
  Box box;  ///< Where they are in the image.
  std::int64_t channels = 1;

  const Value* at(std::int64_t row, std::int64_t column) const {
    return values + ((row - box.rows.begin) * box.columns.size + column - box.columns.begin) * channels;
  }
};

}  // namespace ringfuse::image
