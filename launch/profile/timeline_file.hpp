#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <ringfuse/comm/recording/job_timeline.hpp>
#include <ringfuse/launch/config/output_config.hpp>

namespace ringfuse::launch {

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
  comm::Engine& engine_;
  std::string path_;
  std::int64_t first_;
  std::int64_t last_;
  std::optional<comm::TraceFile> file_;  ///< On rank 0.
  std::optional<comm::JobTimeline> timeline_;
};

}  // namespace ringfuse::launch
