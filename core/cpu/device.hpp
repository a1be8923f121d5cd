#pragma once

#include <memory>

#include <ringfuse/core/device.hpp>
#include <ringfuse/core/simd.hpp>

namespace ringfuse::cpu {

struct Options {
  int threads = 1;
  Simd simd = best_simd();  ///< For our own kernels; oneDNN's level is set by ONEDNN_MAX_CPU_ISA.
};

/// Makes the CPU device. Its streams run each piece of work at once, on the calling thread and its OpenMP team.
std::unique_ptr<Device> make_device(Options options = {});

/// As in "oneDNN 2.6.3".
std::string onednn_version();

}  // namespace ringfuse::cpu
