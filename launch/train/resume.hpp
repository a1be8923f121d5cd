#pragma once

#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

/// Collective. `--batch-size` is per rank, so on another rank count the same command would be another run. This
/// replaces it with the global batch of the run in `--out`, if that began with the same `--batch-size`.
Options keep_global_batch(comm::World& world, Options options);

/// Collective. That of the newest weights in --out; empty if there are none.
io::Metadata earlier_metadata(comm::World& world, const Options& options);

/// Collective. Brings the model and the optimizer to the folder's newest intact checkpoint, and readies the folder for
/// the steps after it. Says what it did, and what has changed since. Returns what the earlier steps add to the results.
RunTotals resume_run(comm::World& world, RunFolder* folder, const TrainingPlan& plan, const models::Module& model,
                     optim::DistributedOptimizer& optimizer, Progress& progress);

}  // namespace ringfuse::launch
