#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/core/data/options.hpp>
#include <ringfuse/core/dtype.hpp>

namespace ringfuse::launch {

/// Samples in a program's own memory: fp32, fp64, int32 or int64, in any order and with any gaps. A value's place is
/// its index in the row-major order of `shape`.
struct HostArray {
  void* data = nullptr;
  DType type = DType::fp32;
  Shape shape{0, 1};    ///< [samples, ..., channels]
  Shape strides{1, 1};  ///< In elements.

  /// Optional: names the value at a place as the program would index it, for messages.
  std::function<std::string(std::int64_t place)> name_of{};

  /// An array in row-major order.
  static HostArray dense(const void* data, DType type, Shape shape);

  std::int64_t samples() const { return shape[0]; }
  double at(std::int64_t place) const;

  // `scale` repeats along the places, and may be empty. It is applied in fp64, since fp32 would lose small differences
  // of large values.

  /// Returns (x - mean) / deviation in row-major order: in `buffer`, unless the array is just that already.
  std::span<const float> read(const data::Normalization& scale, std::vector<float>& buffer) const;

  /// The reverse, for an array of fp32 or fp64.
  void write(const data::Normalization& scale, std::span<const float> values) const;
};

}  // namespace ringfuse::launch
