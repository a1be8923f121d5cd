#pragma once

#include <ringfuse/launch/checkpoint/run_totals.hpp>
#include <ringfuse/launch/profile/step_profiler.hpp>
#include <ringfuse/launch/train/checkpointer.hpp>
#include <ringfuse/launch/train/step_log.hpp>
#include <ringfuse/launch/train/stop_request.hpp>

namespace ringfuse::launch {

/// The steps of a run that one job takes.
struct StepLoop {
  /// Collective. From the optimizer's step count until the run ends or a rank asks to stop. A checkpoint of the last
  /// step is then under way. Returns the pooled tally, which includes `earlier`, and closes the accounts.
  RunTotals run(const RunTotals& earlier, Measurement& measurement) const;

  comm::Engine& engine;
  const Options& options;
  const Workload& workload;
  const TrainingPlan& plan;
  const data::ReadOptions& reading;
  optim::DistributedOptimizer& optimizer;
  Checkpointer& checkpointer;
  StopRequests& stop_requests;
  StepLog& log;
  Throughput& rate;
  StepProfiler& accounts;

  /// Optional, and collective: whether to end after this step, which counts from 1.
  std::function<bool(std::int64_t step, const StepTimes& times)> is_last{};
};

}  // namespace ringfuse::launch
