#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::launch {

/// A small computation that gives the same on every device, but for rounding.
struct KernelTrial {
  struct Result {
    std::string name;  ///< As in "result" or "gradient 2".
    Tensor values;
  };

  std::string name;

  /// The type is that of the passes.
  std::function<std::vector<Result>(Device&, DType)> run;
};

/// Between them they launch every kind of kernel that training does.
std::vector<KernelTrial> kernel_trials();

}  // namespace ringfuse::launch
