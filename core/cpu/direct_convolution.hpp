#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/window.hpp>

// With AVX2, oneDNN's channels-last convolutions reach about half of the processor's peak. This one is for
// those with a stride of 1 and channels that fill vectors, where Winograd's does not apply.

namespace ringfuse::cpu {

bool suits_direct_convolution(Simd simd, const kernels::Convolution& conv);

/// It leaves the bias's gradient out.
void convolve_directly(const Team& team, const kernels::Convolution& conv);

}  // namespace ringfuse::cpu
