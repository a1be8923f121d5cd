#pragma once

#include <functional>

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/kernels/window.hpp>
#include <ringfuse/core/memory_pool.hpp>

// GEMM and convolution, which oneDNN runs. An executor caches its primitives, and serves one thread at a time.

namespace ringfuse::cpu {

std::function<void(const kernels::Gemm&)> make_gemm_executor(Team team, MemoryPool& scratch);
std::function<void(const kernels::Convolution&)> make_convolution_executor(Team team, MemoryPool& scratch);

}  // namespace ringfuse::cpu
