#pragma once

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/memory_pool.hpp>

namespace ringfuse::cpu {

/// Unless `a` is transposed, a row's bits depend neither on the other rows nor on the threads.
/// An fp32 `a` may go with a `b` of any floating type.
void execute(const Team& team, MemoryPool& scratch, const kernels::Gemm& gemm);

/// Turns fp32 sums into these rows and columns of the output: adds the bias, applies the activation and rounds. `sums`
/// may be the output itself, and is overwritten.
void finish_sums(Simd simd, const kernels::Gemm& gemm, float* sums, std::int64_t stride, Range rows, Range columns);

}  // namespace ringfuse::cpu
