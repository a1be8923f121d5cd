#pragma once

#include <cstdint>
#include <string_view>

namespace ringfuse {

enum class DType : std::uint8_t { fp32, fp16, bf16, uint8, int32 };

constexpr std::int64_t size_of(DType type) {
  switch (type) {
    case DType::uint8:
      return 1;
    case DType::fp16:
    case DType::bf16:
      return 2;
    case DType::fp32:
    case DType::int32:
      break;
  }
  return 4;
}

constexpr bool is_floating(DType type) { return type == DType::fp32 || type == DType::fp16 || type == DType::bf16; }

constexpr std::string_view name_of(DType type) {
  switch (type) {
    case DType::fp32:
      return "fp32";
    case DType::fp16:
      return "fp16";
    case DType::bf16:
      return "bf16";
    case DType::uint8:
      return "uint8";
    case DType::int32:
      break;
  }
  return "int32";
}

}  // namespace ringfuse
