#pragma once

#include <ringfuse/core/kernels/list.hpp>

// The kernels behind the general ops, which work on strided tensors.

namespace ringfuse::kernels {

using GeneralKernels = List<>;

}  // namespace ringfuse::kernels
