#pragma once

#include <functional>

#include <ringfuse/core/cpu/team.hpp>
#include <ringfuse/core/kernels/matrix.hpp>
#include <ringfuse/core/kernels/window.hpp>
#include <ringfuse/core/memory_pool.hpp>

// The kernels that oneDNN runs. Each function caches its primitives, and serves one thread at a time.

namespace ringfuse::cpu {

/// Whether oneDNN multiplies bf16 on Intel's matrix units.
bool onednn_has_amx();

/// For fp32 and bf16, and sizes above zero.
std::function<void(const kernels::Gemm&)> make_onednn_gemm(Team team, MemoryPool& scratch);
std::function<void(const kernels::Convolution&)> make_onednn_convolution(Team team, MemoryPool& scratch);

}  // namespace ringfuse::cpu
