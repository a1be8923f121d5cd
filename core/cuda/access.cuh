#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <ringfuse/core/kernels/operand.hpp>

// Vectorised loads and stores. A thread moves a Group of neighbouring values at a time: eight, in accesses of up to 16
// bytes, where sizes and addresses allow that, and else one. The type is a run-time switch, on which all threads of a
// launch agree.

namespace ringfuse::cuda {

using kernels::Operand;

constexpr int wide = 8;

template <int Width>
struct Group {
  float values[Width];

  __device__ float& operator[](int lane) { return values[lane]; }
  __device__ float operator[](int lane) const { return values[lane]; }

  __device__ void operator+=(const Group& other) {
    for (int lane = 0; lane < Width; ++lane) values[lane] += other[lane];
  }
};

template <int Width>
__device__ Group<Width> filled_with(float value) {
  Group<Width> group;
  for (int lane = 0; lane < Width; ++lane) group[lane] = value;
  return group;
}

namespace detail {

/// Its alignment is what lets the compiler use vector instructions.
template <class Stored, int Width>
struct alignas(sizeof(Stored) * Width < 16 ? sizeof(Stored) * Width : 16) Packed {
  Stored values[Width];
};

template <class Stored>
__device__ float to_float(Stored value) {
  if constexpr (std::is_same_v<Stored, __half>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<Stored, __nv_bfloat16>) {
    return __bfloat162float(value);
  } else {
    return static_cast<float>(value);
  }
}

template <class Stored>
__device__ Stored from_float(float value) {
  if constexpr (std::is_same_v<Stored, __half>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<Stored, __nv_bfloat16>) {
    return __float2bfloat16_rn(value);
  } else {
    return static_cast<Stored>(value);
  }
}

inline __device__ Packed<unsigned, 4> load_words(const char* start) {
  const uint4 words = *reinterpret_cast<const uint4*>(start);
  return {{words.x, words.y, words.z, words.w}};
}

}  // namespace detail

template <int Width, class Stored>
__device__ Group<Width> load(const Stored* from, std::int64_t index) {
  const auto packed = *reinterpret_cast<const detail::Packed<Stored, Width>*>(from + index);
  Group<Width> group;
  for (int lane = 0; lane < Width; ++lane) group[lane] = detail::to_float(packed.values[lane]);
  return group;
}

template <int Width, class Stored>
__device__ void store(Stored* to, std::int64_t index, const Group<Width>& group) {
  detail::Packed<Stored, Width> packed;
  for (int lane = 0; lane < Width; ++lane) packed.values[lane] = detail::from_float<Stored>(group[lane]);
  *reinterpret_cast<detail::Packed<Stored, Width>*>(to + index) = packed;
}

template <int Width>
__device__ Group<Width> load(Operand from, std::int64_t index) {
  if (from.type == DType::fp16) return load<Width>(static_cast<const __half*>(from.data), index);
  if (from.type == DType::bf16) return load<Width>(static_cast<const __nv_bfloat16*>(from.data), index);
  if (from.type == DType::fp32) return load<Width>(static_cast<const float*>(from.data), index);
  if (from.type == DType::uint8) return load<Width>(static_cast<const std::uint8_t*>(from.data), index);
  return load<Width>(static_cast<const std::int32_t*>(from.data), index);
}

/// Loads zeros if the operand is absent.
template <int Width>
__device__ Group<Width> load_or_zeros(Operand from, std::int64_t index) {
  return from.data != nullptr ? load<Width>(from, index) : filled_with<Width>(0);
}

/// A group of floats as it lies in memory. `load` waits for its values, to convert them. So a kernel that needs several
/// groups fetches them all first, and they are in flight together.
template <int Width>
struct Fetched {
  Group<Width> group;

  __device__ Group<Width> as(DType /*type*/) const { return group; }
};

template <>
struct Fetched<wide> {
  using Half = detail::Packed<unsigned, 4>;

  Half halves[2];  ///< The second is used only by fp32.

  __device__ Group<wide> as(DType type) const {
    const unsigned* const words = halves[0].values;
    Group<wide> group;
    if (type == DType::fp16) {
      for (int lane = 0; lane < wide; ++lane)
        group[lane] = __half2float(__ushort_as_half(static_cast<unsigned short>(words[lane / 2] >> (lane % 2 * 16))));
      return group;
    }
    for (int lane = 0; lane < wide; ++lane) {
      const unsigned upper_half = lane % 2 == 0 ? words[lane / 2] << 16U : words[lane / 2] & 0xFFFF0000U;
      const unsigned bits = type == DType::fp32 ? halves[lane / 4].values[lane % 4] : upper_half;
      memcpy(&group[lane], &bits, sizeof bits);
    }
    return group;
  }
};

/// `from` must have a floating type. Gives zeros if it is absent, or unless `is_wanted`.
template <int Width>
__device__ Fetched<Width> fetch(Operand from, std::int64_t index, bool is_wanted = true) {
  Fetched<Width> fetched{};
  if (!is_wanted || from.data == nullptr) return fetched;
  if constexpr (Width == wide) {
    const bool is_fp32 = from.type == DType::fp32;
    const char* const start = static_cast<const char*>(from.data) + index * (is_fp32 ? 4 : 2);
    fetched.halves[0] = detail::load_words(start);
    if (is_fp32) fetched.halves[1] = detail::load_words(start + 16);
  } else {
    fetched.group = load<Width>(from, index);
  }
  return fetched;
}

/// For kernels with one block per row: calls `visit(column)` on this thread's groups.
template <int Width, class Visit>
__device__ void for_thread_columns(std::int64_t columns, const Visit& visit) {
  for (std::int64_t column = threadIdx.x * Width; column < columns; column += blockDim.x * Width) visit(column);
}

/// Like `for_thread_columns`, but calls `visit(value, column)` on each value.
template <int Width, class Visit>
__device__ void for_thread_values(Operand from, std::int64_t start, std::int64_t columns, const Visit& visit) {
  for_thread_columns<Width>(columns, [&](std::int64_t column) {
    const Group<Width> group = load<Width>(from, start + column);
    for (int lane = 0; lane < Width; ++lane) visit(group[lane], column + lane);
  });
}

/// `to` must have a floating type.
template <int Width>
__device__ void store(Operand to, std::int64_t index, const Group<Width>& group) {
  if (to.type == DType::fp16) return store(static_cast<__half*>(to.data), index, group);
  if (to.type == DType::bf16) return store(static_cast<__nv_bfloat16*>(to.data), index, group);
  store(static_cast<float*>(to.data), index, group);
}

/// Calls `launch` with the widest group, as an integral constant, for rows of this length at these addresses.
template <class Launch>
void with_widest_group(std::int64_t row_length, std::initializer_list<const void*> addresses, const Launch& launch) {
  bool fits = row_length % wide == 0;
  for (const void* address : addresses) fits = fits && reinterpret_cast<std::uintptr_t>(address) % 16 == 0;
  if (fits) return launch(std::integral_constant<int, wide>());
  launch(std::integral_constant<int, 1>());
}

}  // namespace ringfuse::cuda
