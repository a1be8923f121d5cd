#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/train/running_statistics.hpp>
#include <ringfuse/launch/train/validator.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::size_t max_logged_targets = 1000;

JsonRecord scores_of(const EvalResult& result) {
  JsonRecord scores{{"loss", result.loss}};
  if (result.accuracy) scores.emplace_back("accuracy", *result.accuracy);
  if (!result.targets.empty()) scores.emplace_back("rmse", result.rmse(max_logged_targets));
  return scores;
}

}  // namespace

Validator::Validator(TrainingRun& run, StopRequests& stop_requests)
    : run_(run),
      world_(run.runtime().world()),
      stop_requests_(stop_requests),
      accumulate_(std::ranges::max(world_.all_gather(run.config().loop.accumulate))) {
  world_.run_and_sync_errors([&] {
    if (run.folder() == nullptr) return;
    const comm::Activity::Scope reading = world_.activity().enter_long_phase("the resumption");
    // The checkpoint may have been saved before the validation of its step, which is then repeated.
    const bool repeats = is_due() || (run.steps() == run.plan().steps() && run.validations().latest_step < run.steps());
    run.folder()->start_validation(repeats ? run.steps() - 1 : run.steps());
    best_.emplace(*run.folder(), run.progress(), weights_metadata(run.workload()), run.plan().identity,
                  run.checkpointer().bytes());
  });
}

bool Validator::is_due() const {
  const std::int64_t step = run_.steps();
  const std::int64_t every = run_.plan().eval_every;
  const ValidationHistory& history = run_.validations();
  const bool is_scheduled = (every > 0 && step % every == 0) || step == history.final_step;
  return is_scheduled && step > history.latest_step && step < run_.plan().steps();
}

bool Validator::is_out_of_patience() const {
  const std::optional<std::int64_t>& patience = run_.config().loop.patience;
  return patience && run_.validations().since_best >= *patience;
}

void Validator::validate_if_due() {
  if (run_.steps() == run_.plan().steps()) run_.validations().final_step = run_.steps();
  if (!is_due() || has_given_up_ || run_.is_stopping()) return;
  run_.run_between_steps([this] {
    const models::Model& model = *run_.workload().model;
    // Each rank trains on with its own statistics.
    const StatisticsBackup own_statistics(model);
    average_statistics(run_.runtime().engine(), model);
    std::optional<EvalResult> result;
    try {
      result = evaluate_now(/*is_final=*/false);
    } catch (const comm::JobError& error) {
      own_statistics.restore();
      return give_up(error);
    }
    if (result) {
      const bool is_best = record(*result);
      const TrainingPlan& plan = run_.plan();
      run_.progress().print_above_bar(fmt::format("epoch {}/{}, step {}: validation {}{}",
                                                  plan.sampler.epoch_of(run_.steps() - 1) + 1, plan.epochs(),
                                                  run_.steps(), result->describe_scores(), is_best ? " (best)" : ""));
    } else {
      run_.stop();
    }
    own_statistics.restore();
  });
}

/// A bad validation sample is no reason to lose the training: the final evaluation reports it again, once the weights
/// are saved. But --patience cannot do without validation, and a failure may pass, so those end the job with a
/// checkpoint.
void Validator::give_up(const comm::JobError& error) {
  has_given_up_ = true;
  if (error.is_bad_input() && !run_.config().loop.patience)
    return run_.progress().warn(fmt::format("{}. Training goes on without validation", error.what()));
  save_best();
  run_.checkpoint();
  run_.wait_for_checkpoint();
  if (!error.is_bad_input())
    throw comm::JobError(
        fmt::format("{}. That was in a validation; --eval-every 0 trains on without those", error.what()),
        /*bad_input=*/false);
  if (run_.folder() != nullptr) record_corrupt_image(run_.plan().out);
  throw error;
}

std::optional<EvalResult> Validator::evaluate_now(bool is_final) {
  EvalOptions options{
      run_.plan().sampler.global_batch, run_.runtime().read_options(), is_final,
      [&] { return stop_requests_.should_stop(0, is_final ? 0 : run_.checkpointer().seconds_per_save()); },
      accumulate_};
  if (is_final)
    options.reading.remedy =
        "The weights are saved: evaluate them with ringfuse eval, after replacing it or with --skip-corrupt";
  return evaluate(world_, run_.workload(), run_.config().precision, options);
}

/// Returns whether the result is the best so far.
bool Validator::record(const EvalResult& result) {
  const std::int64_t step = run_.steps();
  const bool is_best = run_.validations().add(step, result.loss);
  world_.run_and_sync_errors([&] {
    if (!best_) return;
    const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
    const JsonRecord scores = scores_of(result);
    JsonRecord line{{"step", step}, {"epoch", run_.plan().sampler.epoch_of(step - 1) + 1}, {"best", is_best}};
    line.insert(line.end(), scores.begin(), scores.end());
    line.emplace_back("seconds", std::round(1000 * run_.own_totals().seconds) / 1000);
    run_.folder()->log_validation(line);
    run_.log().add_events(step, "validation/", scores);
    if (!is_best) best_->flush_if_cheap();
  });
  if (!is_best) return false;
  with_whole_weights(world_, run_.workload(), [&](const std::vector<io::TensorToSave>& tensors) {
    if (best_) best_->offer({step, result.loss}, tensors, /*may_wait=*/!run_.workload().shards);
  });
  return true;
}

void Validator::save_best() {
  const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
  if (best_) best_->flush();
}

std::optional<EvalResult> Validator::validate_final() {
  std::optional<EvalResult> result;
  try {
    result = evaluate_now(/*is_final=*/true);
  } catch (const comm::JobError& error) {
    if (run_.folder() != nullptr && error.is_bad_input()) record_corrupt_image(run_.plan().out);
    throw;
  }
  if (!result) return result;
  if (run_.validations().latest_step < run_.steps()) record(*result);
  world_.run_and_sync_errors([&] {
    const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
    if (best_) best_->finish();
  });
  require_finite_loss(world_, *result, run_.workload(), run_.config().precision);
  run_.log().add_events(run_.steps(), "test/", scores_of(*result));
  return result;
}

void Validator::report_best(JsonRecord& summary) {
  if (!best_) return;
  const auto [step, loss] = best_->saved();
  const std::string path = run_.folder()->path_of(best_weights_name);
  if (const ValidationHistory& history = run_.validations(); history.best_loss < loss) {
    run_.progress().warn(fmt::format("the weights of step {}, which had the lowest validation loss, are not in {}",
                                     history.best_step, path));
  }
  if (step == 0) return;
  summary.emplace_back("best_step", step);
  summary.emplace_back("best_loss", loss);
  if (step != run_.steps())
    run_.progress().print(
        fmt::format("the lowest validation loss was {:.4g}, after step {}; those weights are in {}", loss, step, path));
}

void check_validation_flags(TrainingRun& run) {
  const LoopConfig& config = run.config().loop;
  run.runtime().world().require_same({{"--eval-every", fmt::to_string(run.plan().eval_every)}});
  if (run.workload().data.held_out || (!config.patience && config.eval_every.value_or(0) == 0)) return;
  throw comm::JobError(
      fmt::format("{} needs a validation split, but there is none. Pass --holdout 0.1, or name one with --test-part",
                  config.patience ? "--patience" : "--eval-every"),
      /*bad_input=*/true);
}

}  // namespace ringfuse::launch
