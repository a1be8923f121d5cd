#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ringfuse {

/// A tensor's element type. Ops compute in fp32, fp16 and bf16, and also read uint8 and int32. The other types are only
/// for collectives.
enum class DType : std::uint8_t { fp32, fp16, bf16, uint8, int32, fp64, int8, int16, int64, boolean };

inline constexpr std::array all_types{DType::fp32, DType::fp16, DType::bf16,  DType::uint8, DType::int32,
                                      DType::fp64, DType::int8, DType::int16, DType::int64, DType::boolean};

constexpr std::int64_t size_of(DType type) {
  constexpr std::array sizes{4, 2, 2, 1, 4, 8, 1, 2, 8, 1};
  return sizes[static_cast<std::size_t>(type)];
}

constexpr std::string_view name_of(DType type) {
  constexpr std::array names{"fp32", "fp16", "bf16", "uint8", "int32", "fp64", "int8", "int16", "int64", "bool"};
  return names[static_cast<std::size_t>(type)];
}

/// The types that kernels widen to fp32. fp64 is not among them.
constexpr bool is_floating(DType type) { return type == DType::fp32 || type == DType::fp16 || type == DType::bf16; }

constexpr bool is_integer(DType type) { return !is_floating(type) && type != DType::fp64; }

}  // namespace ringfuse
