#pragma once

#include <ringfuse/launch/train/step_log.hpp>
#include <ringfuse/launch/train/summary.hpp>

// Runs whose weights would be of no use.

namespace ringfuse::launch {

/// Before the first step. Throws InputError if a batch norm would get one value for a channel in every pass, which lets
/// no gradient through.
void refuse_lone_values(const Options& options, const Workload& workload, const TrainingPlan& plan);

/// After the last step. Throws an Error if the run learnt nothing or diverged.
void refuse_failed_run(const Options& options, const Workload& workload, const TrainingPlan& plan,
                       const Outcome& outcome, const StepLog& log);

}  // namespace ringfuse::launch
