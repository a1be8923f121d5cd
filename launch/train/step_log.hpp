#pragma once

#include <optional>
#include <vector>

#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/output/tensorboard.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/profile/step_times.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

/// Logs each step to the terminal, metrics.jsonl and TensorBoard, and keeps the history of the loss.
class StepLog {
 public:
  /// `earlier` is from the checkpoint of step `steps_done`. Only rank 0 has a folder. The references outlive it.
  StepLog(const TrainingPlan& plan, const OutputConfig& config, Progress& progress, RunFolder* folder,
          std::int64_t steps_done, const RunTotals& earlier, double chance_loss);

  void add(const optim::StepReport& report, const StepTimes& times, const Throughput& rate, double seconds,
           double input_wait);

  /// Logs the latest step, unless it is logged already. For a run that ends before its last step.
  void log_latest();

  /// Writes each number of the record to TensorBoard, under its name behind `prefix`.
  void add_events(std::int64_t step, std::string_view prefix, const JsonRecord& record);

  /// Gives the files time to catch up, and warns if they do not.
  void finish();

  /// For a step whose samples were all corrupt, or had no targets. Steps count from 1.
  void expect_no_loss(std::int64_t step) { empty_steps_.push_back(step); }

  /// The latest step that this job has logged.
  const optim::StepReport& last() const { return last_; }
  double latest_loss() const { return shown_loss_; }
  std::int64_t bad_losses_in_a_row() const { return bad_losses_in_a_row_; }
  const LossHistory& losses() const { return losses_; }

 private:
  /// What a line of metrics.jsonl has beside the report.
  struct Timing {
    Throughput rate;
    double samples_per_s = 0;
    double seconds = 0;
    double input_wait = 0;
  };

  void add_to_history(const optim::StepReport& report);
  void warn_of_failed_writes();

  const TrainingPlan& plan_;
  std::int64_t log_every_;
  Progress& progress_;
  RunFolder* folder_;
  double chance_loss_;
  std::optional<EventFile> events_;
  optim::StepReport last_;
  bool last_has_loss_ = false;
  std::optional<Timing> unlogged_;
  std::int64_t bad_losses_in_a_row_;
  std::vector<std::int64_t> empty_steps_;
  double shown_loss_;
  LossHistory losses_;
  std::vector<double> latest_losses_;
  bool warned_ = false;
};

}  // namespace ringfuse::launch
