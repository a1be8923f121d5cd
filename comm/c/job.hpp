#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/c/tracer.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/ringfuse.h>
#include <ringfuse/core/cpu/host_memory_device.hpp>

namespace ringfuse::comm::c {

/// A rank's session and engine, and its GPU from the first use on.
class Job {
 public:
  explicit Job(const ringfuse_options& options);

  mpi::Session& session() const { return *session_; }
  Engine& engine() { return *engine_; }

  /// -1 is the host.
  Device& device(int gpu);

  /// An empty path only stops.
  void trace(const std::string& path, bool marks_cycles = false);

  /// Held by a thread that waits, so that `close` on another does not take the engine from under it.
  std::shared_lock<std::shared_mutex> keep_open() { return std::shared_lock(closing_); }
  bool is_open() const { return engine_.has_value(); }

  void close();

 private:
  GpuTransport choose_gpu_transport(int transport);

  std::unique_ptr<mpi::Session> session_;
  bool takes_gpu_;
  std::string why_no_nccl_;
  cpu::HostMemoryDevice host_;
  std::mutex changing_;  ///< The GPU or the tracer.
  std::unique_ptr<Device> gpu_;
  std::atomic<int> gpu_number_ = -1;
  std::shared_mutex closing_;
  std::optional<Engine> engine_;
  std::optional<Tracer> tracer_;
};

}  // namespace ringfuse::comm::c

// NOLINTNEXTLINE(readability-identifier-naming)
struct ringfuse_engine : ringfuse::comm::c::Job, std::enable_shared_from_this<ringfuse_engine> {
  using Job::Job;

  /// The caller's share. Each request has one too, since its result lies in the job's memory.
  std::shared_ptr<ringfuse_engine> self;
};
