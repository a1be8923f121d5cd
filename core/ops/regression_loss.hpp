#pragma once

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/kernels/loss.hpp>

namespace ringfuse::ops {

/// The mean of `function` over the targets that are not missing, as a scalar. `known_fraction` is their share of all
/// targets. It is that of the global batch, so that the ranks' losses add up to the loss of one process.
Variable regression_loss(const Variable& values, const Tensor& targets, const kernels::ErrorFunction& function,
                         float known_fraction = 1);

}  // namespace ringfuse::ops
