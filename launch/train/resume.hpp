#pragma once

#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

/// Collective. The global batch of the run. `--batch-size` is per rank, so on another rank count the same command would
/// be another run; instead it keeps the global batch of the run in `out`, if that began with the same `--batch-size`.
std::int64_t choose_global_batch(comm::World& world, const LoopConfig& config, const models::Recipe& recipe,
                                 const std::string& out);

/// Collective. The metadata of the newest weights in `out`; empty if there are none.
io::Metadata read_resumed_metadata(comm::World& world, const std::string& out);

/// Collective. Restores the model and the optimizer from the folder's newest intact checkpoint, and prepares the folder
/// for the steps after it. Prints what it did, and what has changed since. Returns the totals of the earlier steps.
RunTotals resume_run(comm::World& world, RunFolder* folder, const TrainingPlan& plan, const Workload& workload,
                     optim::DistributedOptimizer& optimizer, Progress& progress);

}  // namespace ringfuse::launch
