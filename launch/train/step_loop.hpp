#pragma once

#include <ringfuse/comm/recording/step_recorder.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/training_run.hpp>
#include <ringfuse/launch/train/validator.hpp>

namespace ringfuse::launch {

/// Feeds a started run from its training split, and profiles the steps. All calls are collective.
class StepLoop {
 public:
  /// The run outlives it, and so does the validator, if there is one.
  explicit StepLoop(TrainingRun& run, Validator* validator = nullptr);

  /// Trains until the run ends, its patience runs out, or a rank asks to stop. A checkpoint of the last step is then
  /// under way. Returns the totals of all ranks.
  RunTotals run();

  /// In place of `run`, for an endless run: takes only the steps of a benchmark, and returns their measurement.
  Measurement record(const comm::StudyRun& steps);

  /// After `run`: the step-time breakdown and the memory of this job.
  const Measurement& measurement() const { return measurement_; }

 private:
  /// Validates if that is due, and returns whether the run has nothing left to do.
  bool validate();
  data::Loader make_loader() const;

  /// Returns this rank's samples, and the seconds that its workers took to read them.
  std::pair<std::int64_t, double> take_step(data::Loader& loader, SkippedSamples& skipped);
  RunTotals take_steps();

  TrainingRun& run_;
  Validator* validator_;
  comm::StepProfiler profiler_;
  Measurement measurement_;
};

}  // namespace ringfuse::launch
