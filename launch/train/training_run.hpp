#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/train/checkpointer.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>
#include <ringfuse/launch/train/step_log.hpp>
#include <ringfuse/launch/train/stop_signals.hpp>

namespace ringfuse::comm {
class StepRecorder;
}

namespace ringfuse::launch {

/// What the data loader has to report along with a batch, on this rank.
struct LoaderTotals {
  double seconds_waited = 0;
  std::int64_t skipped_samples = 0;
};

/// One training run: the model, the data, the optimizer, the log and the checkpoints. `ringfuse train`, `ringfuse bench
/// train` and Trainer all train through it:
///
///     TrainingRun run(runtime, config);
///     run.open_folder();  // Unless it is to save nothing.
///     run.start();
///     for (each batch) {
///       run.step(batch);
///       run.checkpoint_if_due();
///     }
///     run.wait_for_checkpoint();
///
/// StepLoop is that loop for a data set. All of these calls are collective.
class TrainingRun {
 public:
  /// Loads the workload, starts the runtime's engine and makes the optimizer. Both arguments outlive it.
  TrainingRun(Runtime& runtime, const RunConfig& config);

  /// Opens and locks --out. Returns false if this run is already finished there.
  bool open_folder();

  /// From now on a signal or the time limit makes `is_stopping` true, on all ranks at the same step.
  StopRequests& enable_stop_requests();

  /// Resumes from the folder's newest checkpoint, if it has one, and opens the logs.
  void start();

  /// Measures time, FLOPs and activation memory from here on. `start` calls it; call it again to leave out further
  /// set-up.
  void reset_meters();

  /// Forward, backward with the gradients' all-reduce, and the update. It logs the step before this one, since waiting
  /// for this one would stall a GPU.
  void step(const data::Batch& batch, bool is_full_batch = true, const LoaderTotals& loader = {});

  /// Waits for the latest step and logs it. It compares the replicas too, so that no drifted weights are saved.
  void synchronize();

  /// Each starts a checkpoint of the latest step, unless they are off.
  void checkpoint();
  void checkpoint_if_due();
  bool is_checkpoint_due();

  /// Waits for the latest step, and runs other work on the model. It is left out of the steps' times and memory.
  void run_between_steps(const std::function<void()>& work);

  /// Has the run stop after this step. All ranks must call it.
  void stop() { is_stopping_ = true; }

  /// Returns why the latest checkpoint could not be written; empty if it is in place.
  std::string wait_for_checkpoint() { return checkpointer().wait(); }

  /// Not collective. Notes the divergence in --out, and throws the error again with the way back to a healthy
  /// checkpoint.
  [[noreturn]] void report_divergence(const optim::Diverged& error);

  /// The steps taken so far, those of earlier jobs included.
  std::int64_t steps() const { return steps_; }
  bool is_stopping() const { return is_stopping_; }
  const StepTimes& step_times() const { return times_; }
  /// This rank's totals, those of earlier jobs included.
  RunTotals own_totals() const;

  /// Collective. Adds the job's description and its memory to the measurement of its steps.
  void describe(Measurement& measurement, const RunTotals& totals) const;

  /// Collective. The whole measurement of a recorder that has its steps.
  Measurement finish_recording(comm::StepRecorder& recorder) const;

  const RunTotals& earlier_totals() const { return earlier_; }

  Runtime& runtime() const { return runtime_; }
  const RunConfig& config() const { return config_; }
  const Workload& workload() const { return workload_; }
  const TrainingPlan& plan() const { return plan_; }
  const optim::DistributedOptimizer& optimizer() const { return optimizer_; }
  Progress& progress() { return progress_; }
  Throughput& throughput() { return throughput_; }
  ValidationHistory& validations() { return validations_; }
  /// Null but on rank 0.
  RunFolder* folder() const { return folder_.get(); }
  // These two exist from `start` on.
  StepLog& log() { return log_.value(); }
  Checkpointer& checkpointer() { return checkpointer_.value(); }

 private:
  void record(const std::optional<optim::StepReport>& report);
  [[noreturn]] void stop_diverged(const optim::Diverged& error);

  Runtime& runtime_;
  comm::World& world_;
  const RunConfig& config_;
  Progress progress_;
  Workload workload_;
  TrainingPlan plan_;
  optim::DistributedOptimizer optimizer_;
  ForwardBackward passes_;
  std::unique_ptr<RunFolder> folder_;
  std::optional<StopRequests> stop_requests_;
  std::optional<Checkpointer> checkpointer_;
  std::optional<StepLog> log_;

  std::int64_t first_step_ = 0;
  std::int64_t steps_ = 0;
  bool wants_checkpoint_ = false;
  bool is_stopping_ = false;

  RunTotals earlier_;
  ValidationHistory validations_;
  LoaderTotals loader_;
  Throughput throughput_;
  StepTimes times_;
  Stopwatch stopwatch_;
  std::int64_t resident_bytes_ = 0;  ///< Device memory that stays in use between steps.
  std::int64_t peak_bytes_ = 0;      ///< In the steps before the latest `run_between_steps`.
  double earlier_flops_ = 0;
};

}  // namespace ringfuse::launch
