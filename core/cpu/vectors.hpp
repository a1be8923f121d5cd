#pragma once

#include <cstdint>

// For kernels that keep their values in registers, one vector type for each SIMD level. Pass them by reference: by
// value, their calling convention depends on the level.

namespace ringfuse::cpu {

using Vector4 = float __attribute__((vector_size(16)));
using Vector8 = float __attribute__((vector_size(32)));
using Vector16 = float __attribute__((vector_size(64)));

template <class Vector>
inline constexpr std::int64_t lanes_of = sizeof(Vector) / sizeof(float);

}  // namespace ringfuse::cpu
