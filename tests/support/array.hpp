#pragma once

#include <cstdint>
#include <vector>

#include <gtest/gtest.h>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::testing {

/// The tests' own tensor: fp64, on the host.
struct Array {
  Array() = default;
  explicit Array(Shape dimensions);
  Array(Shape dimensions, std::vector<double> contents);

  std::int64_t size() const { return std::ssize(values); }
  double& operator[](std::int64_t index) { return values[index]; }
  double operator[](std::int64_t index) const { return values[index]; }

  Shape shape;
  std::vector<double> values;
};

/// The nearest value of the type, ties to even, worked out from the type's precision and range alone.
double round_to(DType type, double value);

/// Uniform in [-bound, bound], and exact in `type`.
Array random_array(const Shape& shape, std::uint64_t seed, DType type = DType::fp32, double bound = 1);

/// Rounds the values to multiples of `step`, so that sums of their products are exact in fp32. Tensor cores truncate
/// their partial sums instead of rounding them, so only exact sums can be compared strictly.
Array on_grid(Array array, double step);

Tensor upload(Device& device, const Array& array, DType type = DType::fp32);
Tensor upload_labels(Device& device, const std::vector<std::int32_t>& labels);
Array download(const Tensor& tensor);

/// These convert between PyTorch's NCHW and NHWC. An array that is not 4-dimensional is returned as it is.
Array channels_last(const Array& array);
Array channels_first(const Array& array);

/// Whether `actual` equals `expected` within the error of fp32 arithmetic and one rounding to `type`.
::testing::AssertionResult rounds_from(const Array& actual, const Array& expected, DType type);

/// The Euclidean distance.
double distance(const Array& a, const Array& b);

Array transposed(const Array& matrix);

}  // namespace ringfuse::testing
