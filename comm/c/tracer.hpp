#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/profile/trace_file.hpp>
#include <ringfuse/comm/watchdog/ticker.hpp>

namespace ringfuse::comm::c {

/// Writes one rank's timeline to a file. It flushes twice a second, so the file is of use after a crash or a stall.
class Tracer {
 public:
  Tracer(Engine& engine, TraceFile file, bool may_have_gpu, bool marks_cycles);
  ~Tracer();

  /// The tracer does not read the timeline while this lock is held.
  std::unique_lock<std::mutex> pause() { return std::unique_lock(mutex_); }

 private:
  void flush(bool waits) noexcept;

  Engine& engine_;
  TraceFile file_;
  bool marks_cycles_;
  double origin_ = steady_seconds();
  std::int64_t waits_ = 0;
  std::mutex mutex_;
  std::optional<Ticker> ticker_;
};

}  // namespace ringfuse::comm::c
