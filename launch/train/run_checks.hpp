#pragma once

#include <ringfuse/launch/setup/training_plan.hpp>
#include <ringfuse/launch/train/step_log.hpp>
#include <ringfuse/launch/train/whole_weights.hpp>

// Checks that keep a run from reporting success with weights that are of no use.

namespace ringfuse::launch {

/// Before the first step. Throws InputError if a batch norm would get a single value per channel in every pass, which
/// lets no gradient through.
void check_batch_norm_input(const RunConfig& config, const Workload& workload, const TrainingPlan& plan);

/// After the last step. Throws an Error if the run has learnt nothing, and optim::Diverged if it has diverged.
void check_run_succeeded(const Workload& workload, const TrainingPlan& plan, std::int64_t steps,
                         std::int64_t skipped_steps, std::int64_t skipped_samples, const StepLog& log,
                         const LargestWeight& largest);

}  // namespace ringfuse::launch
