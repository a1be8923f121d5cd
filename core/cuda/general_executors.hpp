#pragma once

#include <ringfuse/core/cuda/queue.hpp>
#include <ringfuse/core/kernels/general.hpp>

namespace ringfuse::cuda {}  // namespace ringfuse::cuda
