#pragma once

#include <ringfuse/core/cpu/combine.hpp>

namespace ringfuse::cpu {

/// The fast path of `combine` for gradients in a node's shared memory: it sums unweighted fp16 terms and divides into
/// fp32, all in registers. Returns how many leading values it has done, which is 0 for any other combination.
std::int64_t combine_fp16_natively(Simd simd, const Combination& job);

}  // namespace ringfuse::cpu
