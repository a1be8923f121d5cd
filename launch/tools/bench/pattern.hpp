#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::launch {

/// Fills a tensor with a cycle of numbers, or compares it with one. The cycle's length is a prime, so that no
/// misplaced chunk goes unseen.
class Pattern {
 public:
  static constexpr std::int64_t length = 251;

  /// `value` is asked for 0 to `length` - 1.
  Pattern(DType type, const std::function<double(std::int64_t)>& value);

  /// The tensor's first element is the cycle's `phase`-th.
  void fill(const Tensor& tensor, std::int64_t phase = 0) const;

  /// Throws an Error, which starts with `what`, at the first element that is further off than `tolerance` of its value.
  void check(const Tensor& tensor, std::int64_t phase, double tolerance, const std::string& what) const;

 private:
  DType type_;
  std::vector<std::byte> cycles_;  ///< Many, so that few copies fill a large tensor.
};

/// How far off a reduction over this many ranks may be, if each hop rounds to `wire`.
double rounding_allowance(DType wire, int ranks);

}  // namespace ringfuse::launch
