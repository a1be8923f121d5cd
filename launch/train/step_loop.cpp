#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/profile/timeline_file.hpp>
#include <ringfuse/launch/train/missing_targets.hpp>
#include <ringfuse/launch/train/step_loop.hpp>

namespace ringfuse::launch {

StepLoop::StepLoop(TrainingRun& run, Validator* validator)
    : run_(run),
      validator_(validator),
      profiler_(run.runtime().engine(), &run.optimizer().plan(), run.config().loop.accumulate) {}

RunTotals StepLoop::run() {
  const RunTotals totals = validate() || run_.is_stopping() ? run_.earlier_totals() : take_steps();
  run_.describe(measurement_, totals);
  return totals;
}

Measurement StepLoop::record(const comm::StudyRun& steps) {
  comm::Engine& engine = run_.runtime().engine();
  comm::StepRecorder recorder(engine, profiler_, steps);
  {
    data::Loader loader = make_loader();
    SkippedSamples skipped;
    TimelineFile timeline(engine, run_.config().output.timeline, 1, run_.plan().steps());
    run_.reset_meters();
    for (bool is_complete = false; !is_complete;) {
      timeline.before_step(run_.steps() + 1);
      recorder.begin_step();
      const auto [samples, seconds_reading] = take_step(loader, skipped);
      is_complete = recorder.end_step(samples, seconds_reading);
    }
    run_.synchronize();
    timeline.finish();
  }
  return run_.finish_recording(recorder);
}

data::Loader StepLoop::make_loader() const {
  const TrainingPlan& plan = run_.plan();
  return {*run_.workload().data.training,
          plan.sampler,
          {run_.steps(), plan.steps() - run_.steps()},
          run_.runtime().device(),
          run_.config().precision.input_type(),
          run_.runtime().read_options()};
}

bool StepLoop::validate() {
  if (validator_ != nullptr) validator_->validate_if_due();
  return run_.steps() == run_.plan().steps() || (validator_ != nullptr && validator_->is_out_of_patience());
}

std::pair<std::int64_t, double> StepLoop::take_step(data::Loader& loader, SkippedSamples& skipped) {
  Runtime& runtime = run_.runtime();
  comm::World& world = runtime.world();
  const ProfileRange range(runtime.device(), "step");
  world.activity().start_step(run_.steps() + 1);
  world.activity().enter("the input");
  data::Batch batch = loader.next();
  skipped.add(batch);
  const bool is_full_batch = batch.global_size == run_.plan().full_batch();
  if (runtime.read_options().skips_corrupt) recount(runtime.engine(), batch);
  if (batch.missing_targets > 0) require_masked_targets(run_.workload());
  count_missing_targets(runtime.engine(), batch);
  run_.step(batch, is_full_batch, {loader.seconds_waited(), skipped.count()});
  return {batch.size(), batch.seconds_reading};
}

RunTotals StepLoop::take_steps() {
  Runtime& runtime = run_.runtime();
  const TrainingPlan& plan = run_.plan();
  data::Loader loader = make_loader();
  SkippedSamples skipped;
  TimelineFile timeline(runtime.engine(), run_.config().output.timeline, run_.steps() + 1, plan.steps());
  run_.reset_meters();

  for (bool ends = false; !ends && !run_.is_stopping();) {
    timeline.before_step(run_.steps() + 1);
    profiler_.begin_step();
    const auto [samples, seconds_reading] = take_step(loader, skipped);
    profiler_.add_batch(samples, seconds_reading);
    ends = validate();
    if (!ends && !run_.is_checkpoint_due()) continue;
    if (validator_ != nullptr) validator_->save_best();
    run_.checkpoint();
  }
  const RunTotals totals = run_.own_totals();
  profiler_.close(measurement_);
  timeline.finish();
  return reduce_totals(runtime.world(), totals);
}

}  // namespace ringfuse::launch
