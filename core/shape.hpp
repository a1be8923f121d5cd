#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringfuse {

/// A tensor's dimensions, outermost first.
using Shape = std::vector<std::int64_t>;

/// The most elements in one tensor. It leaves room to count their bytes in 64 bits.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 56;

/// The product of the dimensions. Throws for a negative one, or for more than `max_elements`.
std::int64_t element_count(const Shape& shape);

/// Formats a shape, as in "[128, 784]".
std::string to_string(const Shape& shape);

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit; }
constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) { return divide_up(count, unit) * unit; }

/// The indices from `begin` up to, but not including, `end()`.
struct Range {
  std::int64_t begin = 0;
  std::int64_t size = 0;

  constexpr std::int64_t end() const { return begin + size; }
  bool operator==(const Range&) const = default;
};

/// Part `index` of `whole`, cut into `parts` whose sizes differ by one at most. The larger parts come first.
constexpr Range even_part(Range whole, std::int64_t parts, std::int64_t index) {
  const std::int64_t size = whole.size / parts;
  const std::int64_t larger = whole.size % parts;
  return {whole.begin + index * size + (index < larger ? index : larger), size + (index < larger ? 1 : 0)};
}

}  // namespace ringfuse
