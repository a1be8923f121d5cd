#pragma once

#include <cstdint>

#include <ringfuse/core/dtype.hpp>
#include <ringfuse/core/formula.hpp>

namespace ringfuse::kernels {

/// Device memory that a kernel reads or writes. Whatever the type, kernels compute in fp32 and round once on storing.
struct Operand {
  void* data = nullptr;
  DType type = DType::fp32;

  Operand operator+(std::int64_t elements) const { return {static_cast<char*>(data) + elements * size_of(type), type}; }
  explicit operator bool() const { return data != nullptr; }
};

}  // namespace ringfuse::kernels
