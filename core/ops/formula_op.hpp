#pragma once

#include <string_view>

#include <ringfuse/core/kernels/functions.hpp>
#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/core/strided_launch.hpp>

// Turns a formula of kernels/functions.hpp into an op with gradients.
namespace ringfuse::ops {

/// These keep their inputs for backward. `type` is that of the result, which is a constant unless it is floating.
Variable unary_op(const kernels::Formula& formula, const Variable& x, DType type);
Variable binary_op(std::string_view op, const kernels::Formula& formula, const Argument& x, const Argument& y,
                   DType type);

/// The common type of the tensors. A number changes it only if that is an integer type that cannot hold the number.
DType promoted_type(const Argument& x, const Argument& y);

MapInput map_input(const Argument& argument);

/// The formula's values, in the shape that the inputs broadcast to.
Tensor evaluate(std::string_view op, const kernels::Formula& formula, std::initializer_list<MapInput> inputs,
                DType type);

/// Gives an input the formula's values as its gradient, summed over the dimensions along which it was broadcast.
void pass_on_formula(Backward& pass, std::size_t input, const kernels::Formula& formula,
                     std::initializer_list<MapInput> operands);

/// The same for the result's own gradient.
void pass_on_upstream(Backward& pass, std::size_t input, std::int64_t input_size);

}  // namespace ringfuse::ops
