#pragma once

#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/step_log.hpp>

// What the end of a job leaves in --out, and says about it. No checkpoint may be under way.

namespace ringfuse::launch {

// Losing these is no reason to lose the weights.
void save_if_possible(Progress& progress, const RunFolder& folder, std::string_view name, std::string text);
void report_accounts(Progress& progress, const RunFolder& folder, const Measurement& measurement);

/// For a loss that has risen, but not so far that the weights are surely of no use.
void warn_of_relapse(Progress& progress, RunFolder& folder, const LossHistory& losses, std::int64_t steps);

/// Throws the error again, with the way back to the last healthy checkpoint.
[[noreturn]] void report_divergence(const optim::Diverged& error, RunFolder* folder, StepLog& log);

void save_results(Progress& progress, RunFolder& folder, const Options& options, const Workload& workload);
void save_summary(Progress& progress, RunFolder& folder, Record summary);

}  // namespace ringfuse::launch
