#pragma once

#include <ringfuse/launch/train/summary.hpp>
#include <ringfuse/launch/train/training_run.hpp>

// What `train`, `eval` and `predict` print before and after their steps.

namespace ringfuse::launch {

/// Prints the ranks, the device, the data and the model.
void print_workload(Progress& progress, const Runtime& runtime, const RunConfig& config, const Workload& workload);

/// If `init` is a run's --out whose last weights are not its best, says so.
void point_to_best_weights(comm::World& world, Progress& progress, const std::string& init);

/// An empty warning is none.
void warn_if_any(Progress& progress, const std::string& warning);

/// Saves a file whose loss is no reason to lose the weights, or warns. Empty text is not saved.
void save_optional(Progress& progress, const RunFolder& folder, std::string_view name, std::string text);

/// Prints the run's length, its buckets and when it saves, and warns about doubtful settings.
void print_plan(TrainingRun& run, const StopRequests& stop_requests);

/// Prints the speed of a run that has taken all its steps, and warns if the data loader held it up.
void print_outcome(TrainingRun& run, const Outcome& outcome, const Measurement& measurement);

}  // namespace ringfuse::launch
