#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ringfuse/core/tensor.hpp>

namespace ringfuse::launch {

/// A small computation that gives the same results on every device, up to rounding.
struct KernelCheck {
  struct Result {
    std::string name;  ///< As in "result" or "gradient 2".
    Tensor values;
  };

  std::string name;

  /// Its second argument is the compute dtype.
  std::function<std::vector<Result>(Device&, DType)> run;
};

/// Together they launch every kind of kernel that training and generation do.
std::vector<KernelCheck> kernel_checks();

/// Those among them for ops on strided tensors, and for the layers of Llama and U-Net.
std::vector<KernelCheck> general_op_checks();

}  // namespace ringfuse::launch
