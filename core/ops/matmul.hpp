#pragma once

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// Internal. `matmul` for operands of one floating type and at least two dimensions, whose shapes fit. The result has
/// their type or is fp32.
Variable multiply_matrices(const Variable& a, const Variable& b, DType result_type);

}  // namespace ringfuse::ops
