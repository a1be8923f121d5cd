#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/window.hpp>
#include <ringfuse/core/memory_pool.hpp>

// Convolutions as products with the unfolded input (im2col), which has a row for each place of the window.

namespace ringfuse::cpu {

/// It does not depend on the number of images, so that an image's result does not either.
bool suits_unfolding(Simd simd, const kernels::Convolution& conv);

/// Forward, or the weight's gradient without the bias's. It takes one group, and no dilation along the width.
void convolve_unfolded(const Team& team, MemoryPool& scratch, const kernels::Convolution& conv);

}  // namespace ringfuse::cpu
