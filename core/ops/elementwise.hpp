#pragma once

#include <cstdint>

#include <ringfuse/core/autograd.hpp>

namespace ringfuse::ops {

/// What an op applies to its result before storing it, which saves a pass over memory.
enum class Activation : std::uint8_t { none, relu };

Variable relu(const Variable& x);

/// Both have one shape.
Variable add(const Variable& x, const Variable& y);

/// For the backward function of an op with an activation: the gradient in front of it. `output` is the op's result
/// under ReLU, and no tensor under no activation.
Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output);

}  // namespace ringfuse::ops
