#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <cudnn.h>

#include <ringfuse/core/cuda/owned.hpp>
#include <ringfuse/core/device.hpp>

// What the two modules that use cuDNN's graph API have in common.

namespace ringfuse::cuda {

/// Throws an Error with cuDNN's message.
void check(cudnnStatus_t status);

/// As in "cuDNN 9.19.0".
std::string cudnn_name();

/// The GPU that plans are for: that of a handle, or else one that is described in cuDNN's JSON and need not be there.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  std::string properties{};
  int capability = 0;  ///< With `properties`.
};

class CudnnHandle : public Owned<cudnnHandle_t, cudnnDestroy> {
 public:
  explicit CudnnHandle(Stream& stream);
};

/// cuDNN's execution plans for one graph, in the order of its heuristics. All are deterministic, and none is ever
/// timed, so a rerun has the same bits. Each call throws an Error if cuDNN refuses.
class Plans {
 public:
  virtual ~Plans() = default;

  virtual std::int64_t count() const = 0;

  /// Builds a plan, and returns the bytes of workspace that it needs.
  virtual std::int64_t build(std::int64_t plan) = 0;

  /// Runs the plan that was built last.
  virtual void run(std::span<void* const> tensors, void* workspace) = 0;
};

/// Keeps to the first plan that builds, has a workspace within the limit, and starts. How much memory happens to be
/// free plays no part, or a rerun might take another plan.
class PlanChoice {
 public:
  PlanChoice(std::unique_ptr<Plans> plans, std::int64_t gpu_memory)
      : plans_(std::move(plans)), max_workspace_bytes_(gpu_memory / 8) {}

  /// Returns the first failure's message if no plan works, and else an empty string. Throws an Error when memory runs
  /// out, or when a plan that has run before fails.
  std::string run(std::span<void* const> tensors, MemoryPool& scratch);

 private:
  bool succeeds(const std::function<void()>& step);

  std::unique_ptr<Plans> plans_;
  std::int64_t max_workspace_bytes_;
  std::int64_t plan_ = 0;
  std::int64_t workspace_bytes_ = 0;
  bool has_run_ = false;
  std::string first_failure_;
};

}  // namespace ringfuse::cuda
