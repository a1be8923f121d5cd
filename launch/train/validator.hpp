#pragma once

#include <optional>

#include <ringfuse/launch/output/best_weights.hpp>
#include <ringfuse/launch/train/evaluation.hpp>
#include <ringfuse/launch/train/training_run.hpp>

namespace ringfuse::launch {

/// Validates a run during and after its training: it logs each result, keeps the best weights, and decides when to stop
/// early. It leaves no trace in the training. All calls are collective, except `save_best`.
class Validator {
 public:
  /// The run has started and has a validation split. Both outlive it.
  Validator(TrainingRun& run, StopRequests& stop_requests);

  /// Call it after each step, and after resuming, since a job may have stopped before it validated.
  void validate_if_due();

  /// Whether --patience validations have passed without a new best.
  bool is_out_of_patience() const;

  /// Writes the best weights, if they still wait in memory. Call it before each checkpoint, which refers to them.
  void save_best();

  /// Evaluates the final weights, whose batch norm statistics must be averaged. Returns nothing if a rank is asked to
  /// stop meanwhile, and throws a JobError if the loss is not finite.
  std::optional<EvalResult> validate_final();

  /// Prints which weights are the best, and adds that to summary.json.
  void report_best(JsonRecord& summary);

 private:
  bool is_due() const;
  std::optional<EvalResult> evaluate_now(bool is_final);
  bool record(const EvalResult& result);
  void give_up(const comm::JobError& error);

  TrainingRun& run_;
  comm::World& world_;
  StopRequests& stop_requests_;
  std::int64_t accumulate_;          ///< The largest of any rank.
  std::optional<BestWeights> best_;  ///< On rank 0.
  bool has_given_up_ = false;
};

/// Collective. Throws a JobError if the validation flags differ between the ranks, or need a split that is not there.
void check_validation_flags(TrainingRun& run);

}  // namespace ringfuse::launch
