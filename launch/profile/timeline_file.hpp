#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/profile/trace_file.hpp>
#include <ringfuse/launch/config/output_config.hpp>

namespace ringfuse::launch {

/// When a rank entered and left a barrier, by its own clock.
struct BarrierTimes {
  double entered = 0;
  double left = 0;
};

struct ClockOffset {
  double seconds = 0;  ///< How far this rank's clock is ahead of the reference.
  double uncertainty = 0;
};

/// No rank leaves a barrier before all have entered it, so each barrier bounds the offset from both sides.
ClockOffset clock_offset(std::span<const BarrierTimes> own, std::span<const BarrierTimes> reference);

/// The trace of `--timeline`, in Chrome's format and on rank 0's clock. Rank 0 adds all ranks' spans after each step.
/// All methods are collective.
class TimelineFile {
 public:
  /// The steps are those that this job takes, from 1. Throws JobError if the file is unwritable or is not a trace.
  TimelineFile(comm::Engine& engine, const TimelineConfig& options, std::int64_t first_step, std::int64_t last_step);

  /// Steps count from 1.
  void before_step(std::int64_t step);

  /// Call it after the last step. A second call does nothing.
  void finish();

 private:
  void start();
  void flush(bool waits);

  comm::Engine& engine_;
  std::string path_;
  std::int64_t first_;
  std::int64_t last_;
  bool is_on_ = false;
  double origin_ = 0;
  std::int64_t waits_ = 0;
  std::optional<comm::TraceFile> file_;  ///< On rank 0.
};

}  // namespace ringfuse::launch
