#pragma once

#include <cstdint>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/random.hpp>

namespace ringfuse::ops {

/// What an op applies to its result before storing it, which saves a pass over memory.
enum class Activation : std::uint8_t { none, relu };

/// Dropout for the samples that a tensor's first dimension counts. With the same generator a sample loses the same
/// values, however its batch is split among ranks and micro-batches.
struct Dropout {
  float rate = 0;  ///< From 0 to below 1.
  Random random{0};
  std::int64_t first_sample = 0;  ///< In the whole batch.
};

Variable relu(const Variable& x);

/// GPT-2's approximation, with tanh.
Variable gelu(const Variable& x);

/// These have the type of `x`.
Variable tanh(const Variable& x);
Variable sigmoid(const Variable& x);
Variable abs(const Variable& x);

/// These are fp32.
Variable exp(const Variable& x);
Variable log(const Variable& x);

Variable dropout(const Variable& x, const Dropout& dropout);

/// Both have one shape.
Variable add(const Variable& x, const Variable& y);
Variable subtract(const Variable& x, const Variable& y);

/// Value by value. Both have one shape; the result has their type, or fp32 if they differ.
Variable multiply(const Variable& x, const Variable& y);

Variable scale(const Variable& x, float factor);

/// The same values in another shape of equal size.
Variable reshape(const Variable& x, const Shape& shape);

/// Internal. For the backward function of an op with an activation: the gradient in front of it. `output` is the op's
/// result under ReLU, and no tensor under no activation.
Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output);

}  // namespace ringfuse::ops
