#pragma once

#include <string_view>

#include <ringfuse/core/autograd.hpp>
#include <ringfuse/core/kernels/norm.hpp>

// Helpers that the norms and pooling share.

namespace ringfuse::ops {

/// Returns the channel count. Throws unless x is [..., channels] and the others are fp32 [channels].
std::int64_t channels_of(std::string_view op, const Variable& x, std::initializer_list<Tensor> per_channel);

/// Throws if `eps` is negative or NaN.
void check_eps(std::string_view op, float eps);

/// The kernels write all gradients, so one that is not needed goes to a tensor that is thrown away.
Tensor gradient_or_scratch(Backward& pass, std::size_t input, const Tensor& like);

/// Views a tensor of [3, channels] as ChannelStats. Without a tensor, the pointers are null.
kernels::ChannelStats stats_in(const Tensor& stats, const Tensor& bias);

}  // namespace ringfuse::ops
