#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/record.hpp>
#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

class CheckpointWriter;

/// A job's checkpoints, as its training thread sees them on every rank. Rank 0 writes them.
class Checkpointer {
 public:
  /// Collective. The references outlive it.
  Checkpointer(comm::World& world, const Options& options, const Workload& workload, const TrainingPlan& plan,
               const optim::DistributedOptimizer& optimizer, RunFolder* folder, Progress& progress);
  ~Checkpointer();

  /// Steps count from 1.
  bool is_due_after(std::int64_t step) const { return flags_.every_steps > 0 && step % flags_.every_steps == 0; }

  /// True once in each interval, on rank 0 alone, since the ranks' clocks would not agree on a step.
  bool asks_for_one();

  /// Collective. Starts one of the step that the optimizer has just finished. `own` is this rank's.
  void save(const RunTotals& own);

  /// While this rank is saving, call the second before each update.
  bool is_saving() const;
  void before_update();

  /// Collective. Waits for the latest one. Returns why it could not be written; empty if it is in place.
  std::string finish();

  /// Measured, or else a cautious guess.
  double seconds_per_save() const { return seconds_per_save_; }

  /// For summary.json.
  void add_fields(Record& summary) const;

 private:
  Manifest describe(const RunTotals& own);
  void collect(bool waits);

  comm::World& world_;
  const Options& options_;
  const CheckpointOptions& flags_;
  const TrainingPlan& plan_;
  const models::Module& model_;
  const optim::DistributedOptimizer& optimizer_;
  Progress& progress_;
  std::unique_ptr<CheckpointWriter> writer_;
  Stopwatch since_last_;
  Stopwatch since_warning_;
  double seconds_per_save_ = 0;
  double seconds_waited_ = 0;
  std::int64_t saved_ = 0;
  std::string failure_;  ///< Of the latest one.
  bool is_finishing_ = false;
};

}  // namespace ringfuse::launch
