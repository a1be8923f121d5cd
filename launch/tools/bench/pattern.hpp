#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::launch {

/// A repeating sequence of values, to fill a tensor with or to check one against. Its length is a prime, so that a
/// misplaced chunk does not match.
class TestPattern {
 public:
  static constexpr std::int64_t length = 251;

  /// `value` is called for the indices 0 to `length` - 1.
  TestPattern(DType type, const std::function<double(std::int64_t)>& value);

  /// The tensor starts at index `shift` of the sequence.
  void fill(const Tensor& tensor, std::int64_t shift = 0) const;

  /// Throws an Error that starts with `what` at the first element whose relative error exceeds `tolerance`.
  void check(const Tensor& tensor, std::int64_t shift, double tolerance, const std::string& what) const;

 private:
  DType type_;
  std::vector<std::byte> bytes_;  ///< Many repetitions, so that few copies fill a large tensor.
};

/// The relative error allowed in a reduction over `ranks`, if each hop rounds to `wire`.
double rounding_tolerance(DType wire, int ranks);

}  // namespace ringfuse::launch
