#pragma once

#include <vector>

#include <ringfuse/launch/tools/doctor/kernel_check.hpp>

namespace ringfuse::launch {

/// For ops on strided tensors, and for the layers of Llama and U-Net.
std::vector<KernelCheck> general_op_checks();

}  // namespace ringfuse::launch
