#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/c/step_tracker.hpp>
#include <ringfuse/comm/c/tracer.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/ringfuse.h>
#include <ringfuse/core/cpu/host_memory_device.hpp>

namespace ringfuse::comm::c {

/// The state behind a ringfuse_engine: this rank's MPI session, its engine and, once it is used, its GPU.
class Context {
 public:
  explicit Context(const ringfuse_options& options);

  mpi::Session& session() const { return *session_; }
  Engine& engine() { return *engine_; }

  /// Null once the engine is closed.
  StepTracker* steps() const { return steps_.get(); }

  /// Takes CUDA's number of a GPU, or -1 for the host. Opens the GPU on first use.
  Device& device(int gpu);

  /// Stops any running trace, and starts a new one unless the path is empty. A study traces by itself.
  void trace(const std::string& path, bool marks_cycles = false);

  /// A waiting thread holds this lock, so that `close` on another thread does not destroy the engine meanwhile.
  std::shared_lock<std::shared_mutex> keep_open() { return std::shared_lock(close_mutex_); }
  bool is_open() const { return engine_.has_value(); }

  void close();

 private:
  GpuTransport choose_gpu_transport(int transport);

  std::unique_ptr<mpi::Session> session_;
  bool allows_gpu_;
  std::string nccl_error_;
  cpu::HostMemoryDevice host_;
  std::mutex setup_mutex_;  ///< Guards changes to the GPU and the tracer.
  std::unique_ptr<Device> gpu_;
  std::atomic<int> gpu_number_ = -1;
  std::shared_mutex close_mutex_;
  std::optional<Engine> engine_;
  std::optional<Tracer> tracer_;
  std::unique_ptr<StepTracker> steps_;
};

}  // namespace ringfuse::comm::c

// NOLINTNEXTLINE(readability-identifier-naming)
struct ringfuse_engine : ringfuse::comm::c::Context, std::enable_shared_from_this<ringfuse_engine> {
  using Context::Context;

  /// The caller's reference, until ringfuse_close. Each request has one too, since its result lives here.
  std::shared_ptr<ringfuse_engine> self;
};
