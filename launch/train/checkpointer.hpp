#pragma once

#include <memory>
#include <string>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/restarts.hpp>
#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

class CheckpointWriter;

/// Decides when a checkpoint is due, and gathers it from the ranks. It is written in the background: by rank 0, or by
/// all ranks if the model is sharded.
class Checkpointer {
 public:
  /// Collective; make it after resuming. Only rank 0 has a folder. The references outlive it.
  Checkpointer(comm::World& world, const RunConfig& config, const Workload& workload, const TrainingPlan& plan,
               const optim::DistributedOptimizer& optimizer, RunFolder* folder, Progress& progress);
  ~Checkpointer();

  /// For --checkpoint-every. Steps count from 1.
  bool is_due_after(std::int64_t step) const { return config_.every_steps > 0 && step % config_.every_steps == 0; }

  /// For --checkpoint-minutes: true once per interval, and on rank 0 alone, since the ranks' clocks would not agree.
  bool is_due_by_time();

  /// Collective. Starts a checkpoint of the step that the optimizer has just finished. `own` has this rank's totals.
  void save(const RunTotals& own);

  /// The step of the latest checkpoint that was started or resumed from; 0 if there is none.
  std::int64_t latest_step() const { return latest_step_; }

  bool is_saving() const;

  /// While `is_saving`, call it before each update: it waits until the writer no longer reads the weights.
  void before_update();

  /// Collective. Waits for the latest checkpoint. Returns why it could not be written; empty if it is in place.
  std::string wait();

  /// The size of a checkpoint, on a rank that writes; else 0.
  std::int64_t bytes() const;

  /// The longest save so far, or else a cautious guess.
  double seconds_per_save() const { return seconds_per_save_; }

  /// Adds its counts to summary.json.
  void add_fields(JsonRecord& summary) const;

 private:
  double interval() const;
  Manifest make_manifest(const RunTotals& own);
  void collect(bool waits, bool warns = true);

  comm::World& world_;
  CheckpointConfig config_;
  std::int64_t batch_size_;  ///< The flag, or 0.
  std::int64_t seed_;
  const TrainingPlan& plan_;
  const models::Module& model_;
  const optim::DistributedOptimizer& optimizer_;
  Progress& progress_;
  bool is_sharded_;
  std::int64_t latest_step_;
  std::unique_ptr<CheckpointWriter> writer_;
  Stopwatch since_last_;
  Stopwatch since_warning_;
  double seconds_per_save_ = 0;
  double seconds_waited_ = 0;
  double seconds_writing_ = 0;
  std::optional<FailuresSoFar> failures_ = failures_so_far();
  std::int64_t saved_ = 0;
  std::string failure_;  ///< Why the latest checkpoint was not written.
};

}  // namespace ringfuse::launch
