#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "support/array.hpp"

namespace ringfuse::testing {
namespace {

struct Format {
  int digits;
  int lowest_exponent;
  int highest_exponent;
};

Format format_of(DType type) {
  if (type == DType::fp16) return {11, -14, 15};
  return {type == DType::bf16 ? 8 : 24, -126, 127};
}

/// Swaps the last two of [batch, rows, columns].
std::vector<double> swap_axes(const Array& array, std::int64_t rows, std::int64_t columns) {
  std::vector<double> swapped(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    const std::int64_t within = i % (rows * columns);
    swapped[i - within + within % columns * rows + within / columns] = array[i];
  }
  return swapped;
}

}  // namespace

Array::Array(Shape dimensions) : shape(std::move(dimensions)), values(element_count(shape)) {}
Array::Array(Shape dimensions, std::vector<double> contents)
    : shape(std::move(dimensions)), values(std::move(contents)) {}

double round_to(DType type, double value) {
  if (!std::isfinite(value) || value == 0) return value;
  const Format format = format_of(type);
  const double step = std::ldexp(1.0, std::max(std::ilogb(value), format.lowest_exponent) - format.digits + 1);
  const double rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) < std::ldexp(2.0, format.highest_exponent) ? rounded : std::copysign(INFINITY, value);
}

Array random_array(const Shape& shape, std::uint64_t seed, DType type, double bound) {
  std::mt19937_64 generator(seed);
  Array array(shape);
  for (double& value : array.values) {
    value = round_to(type, bound * (static_cast<double>(generator() >> 11U) * 0x1p-52 - 1));
  }
  return array;
}

Array on_grid(Array array, double step) {
  for (double& value : array.values) value = std::nearbyint(value / step) * step;
  return array;
}

Tensor upload(Device& device, const Array& array, DType type) {
  return Tensor::from_floats(device, array.shape, std::vector<float>(array.values.begin(), array.values.end()))
      .to(type);
}

Tensor upload_labels(Device& device, const std::vector<std::int32_t>& labels) {
  return Tensor::from_bytes(device, {std::ssize(labels)}, DType::int32, std::as_bytes(std::span(labels)));
}

Array download(const Tensor& tensor) {
  const std::vector<float> values = tensor.to_floats();
  return {tensor.shape(), {values.begin(), values.end()}};
}

Array transposed(const Array& matrix) {
  const auto [rows, columns] = std::pair{matrix.shape[0], matrix.shape[1]};
  Array result({columns, rows});
  for (std::int64_t i = 0; i < matrix.size(); ++i) result[i % columns * rows + i / columns] = matrix[i];
  return result;
}

Array channels_last(const Array& array) {
  const Shape& s = array.shape;
  return s.size() == 4 ? Array({s[0], s[2], s[3], s[1]}, swap_axes(array, s[1], s[2] * s[3])) : array;
}

Array channels_first(const Array& array) {
  const Shape& s = array.shape;
  return s.size() == 4 ? Array({s[0], s[3], s[1], s[2]}, swap_axes(array, s[1] * s[2], s[3])) : array;
}

::testing::AssertionResult rounds_from(const Array& actual, const Array& expected, DType type) {
  if (actual.shape != expected.shape) {
    return ::testing::AssertionFailure() << "shape " << to_string(actual.shape) << ", not "
                                         << to_string(expected.shape);
  }
  double largest = 0;
  for (const double value : expected.values) largest = std::max(largest, std::abs(value));
  const double arithmetic = 4e-6 * largest;
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (actual[i] >= round_to(type, expected[i] - arithmetic) &&
        actual[i] <= round_to(type, expected[i] + arithmetic)) {
      continue;
    }
    return ::testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape) << " is " << actual[i]
                                         << ", not " << expected[i] << " in " << name_of(type);
  }
  return ::testing::AssertionSuccess();
}

double distance(const Array& a, const Array& b) {
  double squares = 0;
  for (std::int64_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b.values.at(i), 2);
  return std::sqrt(squares);
}

}  // namespace ringfuse::testing
