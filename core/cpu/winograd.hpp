#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/window.hpp>
#include <ringfuse/core/memory_pool.hpp>

// 3x3 convolutions with a quarter of the multiplications, in fp32 whatever the operands' type.

namespace ringfuse::cpu {

/// It does not depend on the number of images, so that an image's result does not either.
bool suits_winograd(Simd simd, const kernels::Convolution& conv);

/// It leaves the bias's gradient out.
void convolve_by_winograd(const Team& team, MemoryPool& scratch, const kernels::Convolution& conv);

}  // namespace ringfuse::cpu
