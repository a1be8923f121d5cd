#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/general.hpp>

namespace ringfuse::cpu {}  // namespace ringfuse::cpu
