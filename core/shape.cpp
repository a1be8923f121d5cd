#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/shape.hpp>

namespace ringfuse {

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t dimension : shape) {
    if (dimension < 0 || __builtin_mul_overflow(count, dimension, &count) || count > max_elements) {
      throw Error(fmt::format("the shape {} is negative or has more than 2^56 elements", to_string(shape)));
    }
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace ringfuse
