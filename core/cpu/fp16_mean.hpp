#pragma once

#include <ringfuse/core/cpu/combine.hpp>

namespace ringfuse::cpu {

/// The combination that gradients take through a node's window, without leaving the registers: unweighted fp16 terms,
/// summed and divided into fp32. Returns how many values, from the first, it has done: none if the job is another.
std::int64_t combine_fp16_natively(Simd simd, const Combination& job);

}  // namespace ringfuse::cpu
