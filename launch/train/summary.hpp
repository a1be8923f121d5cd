#pragma once

#include <optional>

#include <ringfuse/launch/checkpoint/run_totals.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/evaluation.hpp>

namespace ringfuse::launch {

/// How a run or an evaluation went, as this rank saw it.
struct Outcome {
  std::int64_t global_batch = 0;
  std::int64_t steps = 0;
  std::int64_t skipped_steps = 0;
  RunTotals totals{};
  Throughput throughput{};
  std::optional<EvalResult> evaluation{};
};

/// Collective. The fields of summary.json. The speed is the slowest rank's; memory and waits are the largest.
JsonRecord summarize(const Runtime& runtime, const RunConfig& config, const Datasets& data, const Outcome& outcome);

/// Adds `step_ms`, the step-time breakdown, and `peak_mib`, the memory by kind.
void add_breakdown(JsonRecord& summary, const Measurement& measurement);

/// Collective.
double largest_peak_rss_mib(comm::World& world);

}  // namespace ringfuse::launch
