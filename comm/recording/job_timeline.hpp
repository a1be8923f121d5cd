#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/profile/trace_file.hpp>

namespace ringfuse::comm {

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

/// The timelines of all ranks in one file, on rank 0's clock. All methods are collective.
class JobTimeline {
 public:
  /// Starts the engine's timeline. Only rank 0 has a file, which outlives this. Of a job with more than `most_ranks`,
  /// that many are kept, evenly spaced.
  JobTimeline(Engine& engine, TraceFile* file, int most_ranks = std::numeric_limits<int>::max());

  /// Rank 0 collects and writes the finished spans. With `waits`, the ranks first wait for their devices.
  void flush(bool waits);

 private:
  Engine& engine_;
  TraceFile* file_;
  int rank_stride_;
  double origin_ = 0;
  std::int64_t waits_ = 0;
};

}  // namespace ringfuse::comm
