#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <tuple>
#include <typeinfo>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

#include "emulator/traffic.hpp"

// Included in front of each .cu file, this makes it C++: the part of CUDA's language that our kernels use.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names.
#undef __device__
#undef __global__
#undef __shared__
#undef __launch_bounds__
#define __launch_bounds__(...)
#define __device__
#define __global__
#define __shared__ static  // One block runs at a time.

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

void __syncthreads();
inline int __ffs(int bits) { return __builtin_ffs(bits); }

namespace emulator {

std::uint64_t shuffle_xor(unsigned mask, std::uint64_t bits, int distance);
void check_parameter(std::span<const std::byte> bytes);
void launch(const cudaLaunchConfig_t& config, const std::type_info& first_parameter, std::int64_t bytes,
            std::function<void()> thread);

}  // namespace emulator

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int distance) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle_xor(mask, bits, distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...) && (sizeof(Parameters) + ...) <= 4096);
#if __has_builtin(__builtin_clear_padding)
  const auto check = [](auto copy) {
    __builtin_clear_padding(&copy);
    emulator::check_parameter(std::as_bytes(std::span(&copy, 1)));
  };
  (check(Parameters(arguments)), ...);
#endif
  const std::tuple<Parameters...> copies(arguments...);
  emulator::launch(*config, typeid(std::get<0>(copies)), emulator::traffic::bytes_of(Parameters(arguments)...),
                   [kernel, copies] { std::apply(kernel, copies); });
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
