#pragma once

#include <span>
#include <string>

#include <ringfuse/optim/gradient_ranges.hpp>

// Formats the report of --gradient-ranges. Both functions list the tensors in the order of the forward pass.

namespace ringfuse::launch {

/// A table for the terminal, with advice if a run that `uses_fp16` loses values to underflow.
std::string format_range_table(std::span<const optim::TensorRanges> tensors, bool uses_fp16);

/// A JSON line for each tensor.
std::string format_range_lines(std::span<const optim::TensorRanges> tensors);

}  // namespace ringfuse::launch
