#pragma once

#include <cstdint>

#include <ringfuse/core/autograd.hpp>

// Constants that the device makes by itself, so the host does not wait as it does for `Tensor::from_floats`.
namespace ringfuse::ops {

Variable full(Device& device, const Shape& shape, double value, DType type = DType::fp32);

/// These have the device, shape and type of `x`.
Variable full_like(const Variable& x, double value);
Variable zeros_like(const Variable& x);
Variable ones_like(const Variable& x);

/// The int32 values of Python's range(end) and range(start, end, step).
Variable arange(Device& device, std::int64_t end);
Variable arange(Device& device, std::int64_t start, std::int64_t end, std::int64_t step = 1);

}  // namespace ringfuse::ops
