#pragma once

#include <ringfuse/launch/output/run_folder.hpp>
#include <ringfuse/launch/output/tensorboard.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/profile/step_times.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>

namespace ringfuse::launch {

/// Takes each step's report to the screen and to metrics.jsonl.
class StepLog {
 public:
  StepLog(const TrainingPlan& plan, std::int64_t log_every, Progress& progress, RunFolder* folder,
          const RunTotals& earlier, double chance_loss = 0)
      : plan_(plan),
        log_every_(log_every),
        progress_(progress),
        folder_(folder),
        chance_loss_(chance_loss),
        bad_losses_in_a_row_(earlier.bad_losses_in_a_row),
        shown_loss_(earlier.loss),
        losses_(earlier.losses) {}

  /// From now on, what is logged goes to TensorBoard too. It does nothing on a rank without the folder.
  void open_events(std::int64_t first_step);
  void add_events(std::int64_t step, std::string_view prefix, const Record& record);

  void add(const optim::StepReport& report, const StepTimes& times, const Throughput& rate, double seconds,
           double input_wait);

  /// Gives the files time to catch up, and warns if they do not.
  void finish();

  /// For a step, from 1, whose samples were all corrupt.
  void expect_no_loss(std::int64_t step) { empty_steps_.push_back(step); }

  const optim::StepReport& last() const { return last_; }
  double latest_loss() const { return shown_loss_; }
  std::int64_t bad_losses_in_a_row() const { return bad_losses_in_a_row_; }
  const LossHistory& losses() const { return losses_; }

  Progress& progress() const { return progress_; }

 private:
  void remember(const optim::StepReport& report);
  void pass_on_complaints();

  const TrainingPlan& plan_;
  std::int64_t log_every_;
  Progress& progress_;
  RunFolder* folder_;
  double chance_loss_;
  std::optional<EventFile> events_;
  optim::StepReport last_;
  std::int64_t bad_losses_in_a_row_;
  std::vector<std::int64_t> empty_steps_;
  double shown_loss_;
  LossHistory losses_;
  std::vector<double> latest_losses_;
  bool warned_ = false;
};

}  // namespace ringfuse::launch
