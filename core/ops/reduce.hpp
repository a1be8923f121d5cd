#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/core/ops/view.hpp>

// Reductions. Without `dims`, they reduce all dimensions. `keepdim` leaves the reduced ones in place, with size 1.
namespace ringfuse::ops {

/// fp32, or int32 for integers.
Variable sum(const Variable& x, const Dims& dims = {}, bool keepdim = false);

/// These four give fp32. The mean of no values is 0, since a rank's batch may be empty. `var` and `std` divide by the
/// count minus `correction`.
Variable mean(const Variable& x, const Dims& dims = {}, bool keepdim = false);
Variable var(const Variable& x, const Dims& dims = {}, bool keepdim = false, std::int64_t correction = 1);
Variable std(const Variable& x, const Dims& dims = {}, bool keepdim = false, std::int64_t correction = 1);
Variable logsumexp(const Variable& x, const Dims& dims = {}, bool keepdim = false);

/// NaN if any value is. Ties share the gradient evenly.
Variable amax(const Variable& x, const Dims& dims = {}, bool keepdim = false);
Variable amin(const Variable& x, const Dims& dims = {}, bool keepdim = false);

/// The int32 index of the first NaN, or else of the first extreme value. Without `dim`, it counts all values.
Variable argmax(const Variable& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);
Variable argmin(const Variable& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);

/// `softmax` keeps a floating type, and `log_softmax` gives fp32. Both are fastest along the last dimension.
Variable softmax(const Variable& x, std::int64_t dim);
Variable log_softmax(const Variable& x, std::int64_t dim);

}  // namespace ringfuse::ops
