#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/recording/step_recorder.hpp>
#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/profile/job_description.hpp>
#include <ringfuse/launch/setup/load_workload.hpp>
#include <ringfuse/launch/setup/optimizer.hpp>
#include <ringfuse/launch/train/resume.hpp>
#include <ringfuse/launch/train/training_run.hpp>

namespace ringfuse::launch {
namespace {

Workload load_for_training(Runtime& runtime, const RunConfig& config) {
  // Only files of images or features have a preparation that is fitted to the data, and that a resumed run must keep.
  const bool is_fitted =
      !config.model.kind->reads_tokens() && !config.data.open_own_data && !config.data.trainer_samples;
  return load_workload(runtime.world(), runtime.device(), config,
                       is_fitted ? read_resumed_metadata(runtime.world(), config.output.folder) : io::Metadata());
}

TrainingPlan agree_on_plan(comm::World& world, const RunConfig& config, const Workload& workload) {
  TrainingPlan plan(config, workload, world,
                    choose_global_batch(world, config.loop, workload.kind->recipe, config.output.folder));
  world.require_same(plan.identity);
  return plan;
}

/// A device knows which attention kernel it uses only after a step.
void print_attention_path(Progress& progress, Device& device) {
  const AttentionPath path = device.compute_stream().attention_path();
  if (path.is_slow) {
    progress.warn(
        fmt::format("attention is {}. It writes out all its scores, which is several times slower", path.text));
  } else if (!path.text.empty()) {
    progress.print_info("attn   " + path.text);
  }
}

}  // namespace

TrainingRun::TrainingRun(Runtime& runtime, const RunConfig& config)
    : runtime_(runtime),
      world_(runtime.world()),
      config_(config),
      progress_(config.output.progress, world_.rank()),
      workload_(load_for_training(runtime, config)),
      plan_(agree_on_plan(world_, config, workload_)),
      optimizer_(runtime.start_engine(), {workload_.model->parameters().begin(), workload_.model->parameters().end()},
                 make_optimizer(plan_.hyperparameters), plan_.distributed, workload_.shards.get()),
      passes_(runtime.engine(), workload_, optimizer_, config),
      throughput_{.tokens_per_sample = workload_.sequence_length} {}

bool TrainingRun::open_folder() {
  bool is_finished = false;
  const RunRequest request{.path = plan_.out,
                           .settings = plan_.identity,
                           .allowed = {.warmup_follows_length = !config_.optimizer.warmup_steps},
                           .keep_checkpoints = config_.checkpoint.keep,
                           .loss_may_rise = config_.data.trainer_samples.has_value()};
  folder_ = open_run_folder(world_, request, is_finished, /*is_shared=*/workload_.shards && !config_.checkpoint.is_off);
  return !is_finished;
}

StopRequests& TrainingRun::enable_stop_requests() {
  world_.run_and_sync_errors([&] { stop_requests_.emplace(config_.checkpoint); });
  return stop_requests_.value();
}

void TrainingRun::start() {
  earlier_ = resume_run(world_, folder_.get(), plan_, workload_, optimizer_, progress_);
  validations_ = earlier_.validations;
  first_step_ = steps_ = optimizer_.counters().steps;
  checkpointer_.emplace(world_, config_, workload_, plan_, optimizer_, folder_.get(), progress_);
  log_.emplace(plan_, config_.output, progress_, folder_.get(), steps_, earlier_, workload_.data.chance_loss);
  reset_meters();
  if (world_.rank() == 0) comm::record_event("training", 1);
}

void TrainingRun::reset_meters() {
  Device& device = runtime_.device();
  resident_bytes_ = device.memory().usage().in_use;
  earlier_flops_ = device.compute_stream().flops();
  device.memory().reset_peak();
  peak_bytes_ = 0;
  stopwatch_ = {};
}

void TrainingRun::step(const data::Batch& batch, bool is_full_batch, const LoaderTotals& loader) {
  Device& device = runtime_.device();
  loader_ = loader;
  if (batch.global_size == 0 || batch.known_fraction == 0) log().expect_no_loss(steps_ + 1);
  if (!passes_.run(steps_, batch) && steps_ == first_step_)
    progress_.warn(fmt::format("--recompute has no effect, since {} has fewer than two blocks{}", workload_.kind->name,
                               workload_.kind->is_own ? ". Run its layers through pass.run_block" : ""));
  if (steps_ == first_step_) print_attention_path(progress_, device);
  if (throughput_.flops_per_sample == 0 && batch.size() > 0)
    throughput_.flops_per_sample =
        (device.compute_stream().flops() - earlier_flops_) / static_cast<double>(batch.size());

  if (checkpointer().is_saving()) {
    comm::StepClock& clock = runtime_.engine().clock();
    const comm::Phase before = clock.enter(comm::Phase::checkpoint);
    checkpointer().before_update();
    clock.enter(before);
  }
  // What one rank asks for reaches all with the step's report.
  if (checkpointer().is_due_by_time()) optimizer_.set_flag(optim::StepFlag::save);
  if (stop_requests_ &&
      stop_requests_->should_stop(times_.recent_seconds_per_step(), checkpointer().seconds_per_save()))
    optimizer_.set_flag(optim::StepFlag::stop);

  try {
    const std::optional<optim::StepReport> previous = optimizer_.step(plan_.schedule.rate_at(steps_++));
    times_.add(stopwatch_.lap(), batch.global_size, is_full_batch);
    record(previous);
  } catch (const optim::Diverged& error) {
    stop_diverged(error);
  }
}

void TrainingRun::synchronize() {
  try {
    record(optimizer_.finish());
  } catch (const optim::Diverged& error) {
    stop_diverged(error);
  }
}

void TrainingRun::record(const std::optional<optim::StepReport>& report) {
  if (!report) return;
  const comm::Activity::Scope logging =
      world_.activity().enter_long_phase("the log");  // A pager may hold the output up.
  log().add(*report, times_, throughput_, earlier_.seconds + stopwatch_.seconds(),
            earlier_.input_wait + loader_.seconds_waited);
  wants_checkpoint_ = wants_checkpoint_ || report->has(optim::StepFlag::save);
  is_stopping_ = is_stopping_ || report->has(optim::StepFlag::stop);
}

void TrainingRun::checkpoint() {
  synchronize();
  if (config_.checkpoint.is_off) return;
  runtime_.engine().clock().enter(comm::Phase::checkpoint);
  checkpointer().save(own_totals());
  wants_checkpoint_ = false;
}

bool TrainingRun::is_checkpoint_due() {
  return wants_checkpoint_ || is_stopping_ || checkpointer().is_due_after(steps_);
}

void TrainingRun::checkpoint_if_due() {
  if (is_checkpoint_due()) checkpoint();
}

void TrainingRun::run_between_steps(const std::function<void()>& work) {
  comm::StepClock& clock = runtime_.engine().clock();
  MemoryPool& memory = runtime_.device().memory();
  {
    const comm::Activity::Scope waiting = world_.activity().wait_for_device();
    clock.stop();
  }
  synchronize();
  peak_bytes_ = std::max(peak_bytes_, memory.usage().peak);
  work();
  memory.reset_peak();
  stopwatch_.lap();
  if (steps_ > first_step_) clock.resume();
}

RunTotals TrainingRun::own_totals() const {
  const StepLog& log = log_.value();
  return {.seconds = earlier_.seconds + stopwatch_.seconds(),
          .input_wait = earlier_.input_wait + loader_.seconds_waited,
          .skipped_samples = (world_.rank() == 0 ? earlier_.skipped_samples : 0) + loader_.skipped_samples,
          .samples_per_s = times_.median_samples_per_s(),
          .flops_per_sample = throughput_.flops_per_sample,
          .activation_bytes = std::max(peak_bytes_, runtime_.device().memory().usage().peak) - resident_bytes_,
          .loss = log.latest_loss(),
          .bad_losses_in_a_row = log.bad_losses_in_a_row(),
          .losses = log.losses(),
          .validations = validations_};
}

void TrainingRun::describe(Measurement& measurement, const RunTotals& totals) const {
  describe_job(measurement, runtime_, config_, workload_, optimizer_, totals.activation_bytes, totals.flops_per_sample);
}

Measurement TrainingRun::finish_recording(comm::StepRecorder& recorder) const {
  Measurement measurement = recorder.finish();
  describe(measurement, own_totals());
  recorder.time_links(measurement, optimizer_.plan().options().wire);  // Last, since it takes memory.
  return measurement;
}

void TrainingRun::stop_diverged(const optim::Diverged& error) {
  wait_for_checkpoint();
  const comm::Activity::Scope saving = world_.activity().enter_long_phase("the save");
  report_divergence(error);
}

void TrainingRun::report_divergence(const optim::Diverged& error) {
  comm::record_event("retry", 0);
  log().finish();
  throw optim::Diverged(error.what() + (folder_ ? folder_->record_divergence(log().losses().healthy_until) : ""));
}

}  // namespace ringfuse::launch
