#pragma once

#include <optional>

#include <ringfuse/comm/recording/job_timeline.hpp>
#include <ringfuse/comm/recording/step_profiler.hpp>
#include <ringfuse/comm/recording/study_run.hpp>
#include <ringfuse/core/stopwatch.hpp>

namespace ringfuse::comm {

/// One run of a scaling study, within any program: it drops the warm-up, and measures the steps that follow.
///
///     do {
///       recorder.begin_step();
///       ...
///     } while (!recorder.end_step(samples));
///     Measurement measurement = recorder.finish();
///
/// The ranks meet only after the warm-up, to agree on the number of steps, and after the last of those.
class StepRecorder {
 public:
  /// Both references outlive it.
  StepRecorder(Engine& engine, StepProfiler& profiler, StudyRun run);

  void begin_step(Phase first = Phase::input);

  /// Collective at two steps. Returns whether the measurement is complete. Later steps are ignored.
  bool end_step(std::int64_t samples, double seconds_reading = 0);

  /// The steps of the warm-up that have not ended.
  std::int64_t warmup_steps_left() const { return std::max<std::int64_t>(run_.warmup_steps - steps_, 0); }

  /// Collective. For a program that ends by itself: the measurement is then of the steps so far. Returns false if
  /// there were none, which rank 0 reports.
  bool stop_early();

  /// Collective. Writes the timeline, and returns what was measured.
  Measurement finish();

  /// Collective. Adds the times of all-reduces that run alone.
  void time_links(Measurement& measurement, DType wire) const;

  const StudyRun& run() const { return run_; }

 private:
  void meet(const char* purpose);
  void end_warmup();

  Engine& engine_;
  StepProfiler& profiler_;
  StudyRun run_;
  std::int64_t steps_ = 0;
  std::int64_t last_step_ = 0;  ///< 0 during the warm-up.
  bool is_in_step_ = false;
  bool is_complete_ = false;
  Stopwatch stopwatch_;
  std::vector<double> warmup_seconds_;  ///< Of the latest steps.
  Measurement measurement_;
  std::optional<TraceFile> trace_file_;
  std::optional<JobTimeline> timeline_;
};

/// Collective. Fills in what any job has: the date, the build, the machine, and whether `threads` on each rank are too
/// many for its cores.
void describe_machine(Measurement& measurement, World& world, const Cores& cores, int threads);

}  // namespace ringfuse::comm
