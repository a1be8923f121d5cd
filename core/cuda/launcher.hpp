#pragma once

#include <memory>

#include <ringfuse/core/cuda/modules.hpp>
#include <ringfuse/core/cuda/queue.hpp>

// The build chooses who defines this: full_launcher.cpp with all kernels, or engine_launcher.cpp with only the one that
// collectives need.

namespace ringfuse::cuda {

/// Launches the kernels of one stream. The methods are those of `Stream`.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual void launch(const Queue& queue, const kernels::Kernel& kernel) = 0;
  virtual double flops() const { return 0; }
  virtual AttentionPath attention_path() const { return {}; }
  virtual bool allow_tf32() { return false; }
};

std::unique_ptr<Launcher> make_launcher(Stream& stream, const Gpu& gpu);

bool is_engine_only();

}  // namespace ringfuse::cuda
