#pragma once

#include <ringfuse/core/cuda/executors.hpp>

namespace emulator::traffic {

// NOLINTBEGIN(google-build-using-namespace): every kernel is named in this namespace.
using namespace ringfuse::kernels;
using namespace ringfuse::cuda;
// NOLINTEND(google-build-using-namespace)

/// For each value, the sum of the sizes of the operands that are given.
inline std::int64_t sizes(std::initializer_list<Operand> operands) {
  std::int64_t sum = 0;
  for (const Operand operand : operands) sum += operand ? size_of(operand.type) : 0;
  return sum;
}

}  // namespace emulator::traffic
