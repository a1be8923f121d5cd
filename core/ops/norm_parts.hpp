#pragma once

#include <string_view>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/kernels/norm.hpp>

// What the ops that normalise have in common.

namespace ringfuse::ops {

/// Throws unless x is [..., channels] and the others are fp32 [channels].
std::int64_t channels_of(std::string_view op, const Variable& x, std::initializer_list<Tensor> per_channel);

/// The kernels write all gradients, so one that is not needed goes to a tensor that is thrown away.
Tensor gradient_or_scrap(Backward& pass, std::size_t input, const Tensor& like);

/// From a tensor of [3, channels]; none from none.
kernels::ColumnFigures figures_in(const Tensor& figures, const Tensor& bias);

}  // namespace ringfuse::ops
