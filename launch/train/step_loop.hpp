#pragma once

#include <functional>

#include <ringfuse/launch/profile/step_profiler.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/training_run.hpp>
#include <ringfuse/launch/train/validator.hpp>

namespace ringfuse::launch {

/// Feeds a started run from its training split, and profiles the steps. All calls are collective.
class StepLoop {
 public:
  /// The run outlives it, and so does the validator, if there is one.
  explicit StepLoop(TrainingRun& run, Validator* validator = nullptr);

  /// Trains until the run ends, its patience runs out, a rank asks to stop, or `is_last` says so after a step. A
  /// checkpoint of the last step is then under way. Returns the totals of all ranks.
  RunTotals run(const std::function<bool()>& is_last = {});

  /// Leaves the steps so far out of the measurement.
  void restart_profile() { profiler_.close(measurement_); }

  /// After `run`: the step-time breakdown and the memory of this job.
  const Measurement& measurement() const { return measurement_; }

 private:
  /// Validates if that is due, and returns whether the run has nothing left to do.
  bool validate();
  void take_step(data::Loader& loader, SkippedSamples& skipped);
  RunTotals take_steps(const std::function<bool()>& is_last);

  TrainingRun& run_;
  Validator* validator_;
  StepProfiler profiler_;
  Measurement measurement_;
};

}  // namespace ringfuse::launch
