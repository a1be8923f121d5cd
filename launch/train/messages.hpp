#pragma once

#include <ringfuse/launch/train/summary.hpp>
#include <ringfuse/launch/train/training_run.hpp>

// What `train` and `eval` print before and after their steps.

namespace ringfuse::launch {

/// Prints the ranks, the device, the data and the model.
void print_workload(Progress& progress, const Runtime& runtime, const RunConfig& config, const Workload& workload);

/// Prints the run's length, its buckets and when it saves, and warns about doubtful settings.
void print_plan(TrainingRun& run, const StopRequests& stop_requests);

/// Prints the speed of a run that has taken all its steps, and warns if the data loader held it up.
void print_outcome(TrainingRun& run, const Outcome& outcome, const Measurement& measurement);

}  // namespace ringfuse::launch
