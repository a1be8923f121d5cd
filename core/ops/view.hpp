#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <utility>
#include <vector>

#include <ringfuse/core/autograd.hpp>

// Ops that rearrange values, of any type, and keep every bit. A negative dimension or index counts from the end.
namespace ringfuse::ops {

/// One dimension or several, as in -1 or {1, 2}.
struct Dims {
  std::vector<std::int64_t> values;

  // NOLINTBEGIN(google-explicit-constructor)
  Dims() = default;
  Dims(std::int64_t dim) : values{dim} {}
  Dims(std::initializer_list<std::int64_t> dims) : values(dims) {}
  Dims(std::vector<std::int64_t> dims) : values(std::move(dims)) {}
  // NOLINTEND(google-explicit-constructor)
};

// Views: these copy nothing.

inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();

/// Python's x[start:end:step] along `dim`. Bounds past an end are clipped, and the step must be positive.
Variable slice(const Variable& x, std::int64_t dim, std::int64_t start, std::int64_t end = to_end,
               std::int64_t step = 1);

/// `length` indices from `start`, which must all exist.
Variable narrow(const Variable& x, std::int64_t dim, std::int64_t start, std::int64_t length);

/// Python's x[index] along `dim`, which the result lacks.
Variable select(const Variable& x, std::int64_t dim, std::int64_t index);

Variable permute(const Variable& x, const Dims& order);
Variable transpose(const Variable& x, std::int64_t first, std::int64_t second);

/// Broadcasts to `shape`, in which -1 keeps a size.
Variable expand(const Variable& x, const Shape& shape);

/// Removes `dim` if its size is 1. There is no form without `dim`, since a rank's batch may have one sample.
Variable squeeze(const Variable& x, std::int64_t dim);
Variable unsqueeze(const Variable& x, std::int64_t dim);

/// The same values in another shape of equal size, in which one size may be -1. It copies if strides cannot express
/// the shape. For an empty batch, {0, -1} stands for the size that a sample would have.
Variable reshape(const Variable& x, const Shape& shape);

/// Up to `chunks` parts of equal size; the last may be smaller.
std::vector<Variable> chunk(const Variable& x, std::int64_t chunks, std::int64_t dim = 0);

/// Parts of `size`, of which the last may be smaller, or parts of the given sizes.
std::vector<Variable> split(const Variable& x, std::int64_t size, std::int64_t dim = 0);
std::vector<Variable> split(const Variable& x, const Shape& sizes, std::int64_t dim = 0);

/// The same values as a constant.
Variable detach(const Variable& x);

// These make one copy.

Variable cat(const std::vector<Variable>& parts, std::int64_t dim = 0);
Variable stack(const std::vector<Variable>& parts, std::int64_t dim = 0);
Variable flip(const Variable& x, const Dims& dims);
Variable roll(const Variable& x, std::int64_t shift, std::int64_t dim);

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

/// `padding` has a pair (before, after) for the last dimension, then for the one before it, and so on. Images are
/// channels-last, so theirs is {0, 0, left, right, top, bottom}. With `constant`, a negative number crops.
Variable pad(const Variable& x, const Shape& padding, PadMode mode = PadMode::constant, double value = 0);

}  // namespace ringfuse::ops
