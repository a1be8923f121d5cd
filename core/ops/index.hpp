#pragma once

#include <cstdint>

#include <ringfuse/core/autograd.hpp>

// Ops that take int32 or uint8 indices. Only the device knows their values, so one that is negative or too large
// cannot throw: it gives NaN, or the largest value of an integer type.
namespace ringfuse::ops {

/// For dim 1, result[i][j][k] = x[i][index[i][j][k]][k]. The result has the shape of `index`.
Variable gather(const Variable& x, std::int64_t dim, const Variable& index);

/// The slices of `x` along `dim` that the one-dimensional `index` lists.
Variable index_select(const Variable& x, std::int64_t dim, const Variable& index);

/// `x` in fp32, with result[i][index[i][j][k]][k] += source[i][j][k] for dim 1. The order of the additions is fixed.
Variable scatter_add(const Variable& x, std::int64_t dim, const Variable& index, const Variable& source);

/// fp32 [..., classes]: 1 at each label's index, and 0 elsewhere.
Variable one_hot(const Variable& labels, std::int64_t classes);

/// Zeroes each matrix above, or below, a diagonal. The main one is 0, and those above it are positive.
Variable tril(const Variable& x, std::int64_t diagonal = 0);
Variable triu(const Variable& x, std::int64_t diagonal = 0);

}  // namespace ringfuse::ops
