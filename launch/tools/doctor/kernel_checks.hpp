#pragma once

#include <vector>

#include <ringfuse/launch/tools/doctor/kernel_check.hpp>

namespace ringfuse::launch {

/// Together they launch every kind of kernel that training and generation do.
std::vector<KernelCheck> kernel_checks();

}  // namespace ringfuse::launch
