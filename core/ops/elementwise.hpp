#pragma once

#include <cstdint>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/random.hpp>

// Elementwise ops. None of them broadcasts.
namespace ringfuse::ops {

/// An activation that an op fuses: it is applied before the result is stored, which saves a pass over memory.
enum class Activation : std::uint8_t { none, relu };

/// The options of dropout, for a tensor whose first dimension counts samples. With the same generator a sample gets the
/// same mask, however its batch is split among ranks and micro-batches. `Pass::dropout` makes one.
struct Dropout {
  float rate = 0;  ///< From 0 to below 1.
  Random random{0};
  std::int64_t first_sample = 0;  ///< The index of the tensor's first sample in the global batch.
};

Variable relu(const Variable& x);

/// GELU in the tanh approximation, as in GPT-2.
Variable gelu(const Variable& x);

/// The results of these three have the type of `x`.
Variable tanh(const Variable& x);
Variable sigmoid(const Variable& x);
Variable abs(const Variable& x);

/// The results of these two are fp32.
Variable exp(const Variable& x);
Variable log(const Variable& x);

Variable dropout(const Variable& x, const Dropout& dropout);

/// `x` and `y` must have the same shape.
Variable add(const Variable& x, const Variable& y);
Variable subtract(const Variable& x, const Variable& y);

/// The elementwise product. `x` and `y` must have the same shape; the result has their type, or fp32 if they differ.
Variable multiply(const Variable& x, const Variable& y);

Variable scale(const Variable& x, float factor);

/// The same values in another shape of equal size.
Variable reshape(const Variable& x, const Shape& shape);

/// Internal. For the backward function of an op with a fused activation: the gradient before that activation. `output`
/// is the op's result if it applied ReLU, and no tensor otherwise.
Tensor gradient_before_relu(const Tensor& upstream, const Tensor& output);

}  // namespace ringfuse::ops
