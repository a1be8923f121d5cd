#pragma once

#include <array>
#include <string_view>

#include <ringfuse/core/dtype.hpp>

namespace ringfuse::cuda {

/// NVIDIA's peak rate for dense matrix products at the boost clock, in FLOP/s. It is 0 for a GPU that is not listed
/// here, and for a MIG slice.
constexpr double peak_flops_of(std::string_view gpu, DType type, bool tf32) {
  struct Teraflops {
    std::string_view name;
    double fp32, tf32, half;
  };
  constexpr std::array known{Teraflops{"V100-SXM2", 15.7, 15.7, 125},   Teraflops{"V100-PCIE", 14, 14, 112},
                             Teraflops{"NVIDIA A100", 19.5, 156, 312},  Teraflops{"H100 PCIe", 51, 378, 756},
                             Teraflops{"H100 80GB HBM3", 67, 495, 989}, Teraflops{"NVIDIA H200", 67, 495, 989}};
  const auto has = [&](std::string_view part) { return gpu.find(part) != std::string_view::npos; };
  if (has("MIG") || has("NVL")) return 0;
  for (const Teraflops& each : known) {
    if (has(each.name)) return 1e12 * (type != DType::fp32 ? each.half : tf32 ? each.tf32 : each.fp32);
  }
  return 0;
}

}  // namespace ringfuse::cuda
