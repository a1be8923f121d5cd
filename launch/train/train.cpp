#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/output/range_table.hpp>
#include <ringfuse/launch/profile/job_description.hpp>
#include <ringfuse/launch/setup/data_report.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/training_plan.hpp>
#include <ringfuse/launch/setup/warnings.hpp>
#include <ringfuse/launch/train/failed_run.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>
#include <ringfuse/launch/train/resume.hpp>
#include <ringfuse/launch/train/saving.hpp>
#include <ringfuse/launch/train/step_loop.hpp>
#include <ringfuse/launch/train/summary.hpp>

namespace ringfuse::launch {
namespace {

void report_input(Progress& progress, const Outcome& outcome, const Measurement& measurement, int workers) {
  progress.say_unless_quiet(fmt::format(
      "input  waited {:.2f} s ({:.1f}% of the run){}", outcome.input_wait, 100 * outcome.input_wait / outcome.seconds,
      outcome.skipped_samples > 0 ? fmt::format("; left out {} corrupt samples", outcome.skipped_samples) : ""));
  double starved = outcome.input_wait;
  for (const RankProfile& rank : measurement.ranks)
    starved = std::max(starved, rank.starvation() * static_cast<double>(measurement.steps));
  const double share = starved / outcome.seconds;
  if (share < 0.1 || starved < 2) return;
  progress.warn(
      fmt::format("slow input held a rank up {:.0f}% of the time, with --workers {}. Give the ranks more cores or "
                  "workers, or move the data to a faster disk; ringfuse bench input measures it",
                  100 * share, workers));
}

/// Collective. Of all ranks together; 0 unless that of each is known. Ranks that share a GPU have no peak of their own.
double peak_flops(comm::World& world, const OpenDevice& opened, const Options& options, const Workload& workload) {
  const double known = opened.gpus_are_shared ? 0 : opened.device->peak_flops(options.amp, workload.uses_tf32);
  const std::vector<double> peaks = world.all_gather(options.peak_teraflops ? 1e12 * *options.peak_teraflops : known);
  return std::ranges::min(peaks) > 0 ? std::accumulate(peaks.begin(), peaks.end(), 0.0) : 0;
}

void announce(Progress& progress, const TrainingPlan& plan, const comm::BucketPlan& fusion,
              const std::string& transport, const Options& options, const Throughput& rate) {
  const std::size_t buckets = fusion.buckets().size();
  const std::string exchange = fmt::format("; gradients travel as {} in {} bucket{} over {}",
                                           name_of(fusion.options().wire), buckets, buckets == 1 ? "" : "s", transport);
  progress.say_unless_quiet(fmt::format("run    {} steps of {} samples{}", plan.steps(), plan.sampler.places(0).size,
                                        plan.sampler.ranks > 1 ? exchange : ""));
  if (options.learning_rate_base_batch) {
    progress.say_unless_quiet(fmt::format("rate   --lr {:g} for {} samples, scaled to {:g} for {}",
                                          plan.optimizer.learning_rate, *options.learning_rate_base_batch,
                                          plan.schedule.peak, plan.sampler.global_batch));
  }
  if (rate.peak_flops_per_s > 0) {
    progress.say_unless_quiet(fmt::format(
        "peak   {} assumed for each rank, from {}", format_flops(rate.peak_flops_per_s / plan.sampler.ranks),
        options.peak_teraflops ? "--peak-tflops" : "NVIDIA's figure for dense products"));
  }
}

void conclude(Progress& progress, const Outcome& outcome, const StepLog& log) {
  progress.say(
      fmt::format("trained {} steps in {} at {:.0f} samples/s, {}{}", outcome.steps, format_duration(outcome.seconds),
                  outcome.samples_per_s, outcome.rate.describe(outcome.samples_per_s),
                  outcome.skipped_steps > 0 ? fmt::format("; {} skipped on overflow", outcome.skipped_steps) : ""));
  if (outcome.skipped_steps == outcome.steps && !log.last().overflowed.empty()) {
    progress.warn(
        fmt::format("every step overflowed, the last one in {}, so the weights did not change. Lower "
                    "--loss-scale, or run for longer",
                    log.last().overflowed));
  }
}

void announce_checkpoints(Progress& progress, const CheckpointOptions& options, const StopRequests& stop_requests) {
  if (options.is_off) return;
  std::vector<std::string> times;
  if (options.every_steps > 0) times.push_back(fmt::format("every {} steps, ", options.every_steps));
  if (options.every_minutes > 0) times.push_back(fmt::format("every {:g} minutes, ", options.every_minutes));
  const std::optional<double> available = stop_requests.seconds_available();
  progress.say_unless_quiet(
      fmt::format("save   a checkpoint {}on USR1 or TERM, and at the end{}", fmt::join(times, ""),
                  available ? fmt::format("; this job has {} left", format_duration(std::max(*available, 0.0))) : ""));
}

/// Collective. `failure` is that of the checkpoint that the job ends with.
ExitStatus report_stop(comm::World& world, Progress& progress, const StopRequests& stop_requests,
                       const TrainingPlan& plan, std::int64_t step, const std::string& failure) {
  const std::string stop =
      fmt::format("stopped after step {} of {} {}", step, plan.steps(), stop_requests.cause(world));
  if (!failure.empty()) {
    throw comm::JobError(
        fmt::format("{}, but could not save: {}; the same command then resumes from the checkpoint before, if any",
                    stop, failure),
        /*bad_input=*/false);
  }
  progress.say(
      fmt::format("{}; the same command resumes from {}", stop, CheckpointStore(plan.out).path_of(step).string()));
  return status_stopped;
}

}  // namespace

ExitStatus train(comm::World& world, const Options& given) {
  const Options options = keep_global_batch(world, given);
  Progress progress(options.progress, world.rank());
  const OpenDevice opened = open_device(world, options);
  Device& device = *opened.device;
  const Workload workload = load_workload(world, device, Job::train, options, earlier_metadata(world, options));
  const TrainingPlan plan(options, workload, world);
  world.require_same(plan.identity);
  world.together([&] { refuse_lone_values(options, workload, plan); });
  comm::Engine engine(world, device, choose_engine(world, opened, options, progress));
  const auto& listed = workload.model->parameters();
  optim::DistributedOptimizer optimizer(engine, {listed.begin(), listed.end()}, plan.optimizer.make(),
                                        plan.distributed);

  bool finished = false;
  const std::unique_ptr<RunFolder> folder = open_run_folder(
      world, {plan.out, plan.identity, {.warmup_follows_length = !options.warmup_steps}, options.checkpoints.keep},
      finished);
  if (finished) {
    progress.say(fmt::format("this run is already finished; its results are in {}", plan.out.string()));
    world.together([&] {
      if (!folder || io::is_there(folder->path_of(weights_name))) return;
      progress.warn(
          fmt::format("{} is gone. To make it again, remove summary.json", folder->path_of(weights_name).string()));
    });
    return status_done;
  }
  std::optional<StopRequests> stop_requests;
  world.together([&] { stop_requests.emplace(options.checkpoints); });
  introduce(progress, world, device, options, workload);
  const std::string transport = world.size() > 1 ? engine.description() : "none";
  Throughput rate{.tokens_per_sample = workload.length,
                  .peak_flops_per_s = peak_flops(world, opened, options, workload)};
  announce(progress, plan, optimizer.plan(), transport, options, rate);
  announce_checkpoints(progress, options.checkpoints, *stop_requests);
  for (const std::string& caution : warnings_about(options, workload, plan)) progress.warn(caution);

  const RunTotals earlier = resume_run(world, folder.get(), plan, *workload.model, optimizer, progress);
  const std::int64_t first_step = optimizer.counters().steps;
  Checkpointer checkpointer(world, options, workload, plan, optimizer, folder.get(), progress);
  StepLog log(plan, options.log_every, progress, folder.get(), earlier, workload.chance_loss);
  if (!options.no_tensorboard) log.open_events(first_step + 1);
  StepProfiler accounts(engine, optimizer.plan(), options.accumulate);
  Measurement measurement;
  RunTotals totals;
  try {
    totals = StepLoop{engine,       options,        workload, plan, opened.reading, optimizer,
                      checkpointer, *stop_requests, log,      rate, accounts}
                 .run(earlier, measurement);
  } catch (const optim::Diverged& error) {
    checkpointer.finish();
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    report_divergence(error, folder.get(), log);
  } catch (const data::CorruptSample&) {
    note_corrupt_image(plan.out);
    throw;
  }
  describe_job(measurement, engine, opened, options, workload, optimizer, totals.activation_bytes);
  const std::string unsaved = checkpointer.finish();
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (folder) report_accounts(progress, *folder, measurement);
    if (optimizer.counters().steps < plan.steps()) log.finish();
  });
  const std::int64_t last_step = optimizer.counters().steps;
  if (last_step < plan.steps()) return report_stop(world, progress, *stop_requests, plan, last_step, unsaved);
  if (!unsaved.empty())
    progress.warn(
        fmt::format("no checkpoint of the last step: {}. A longer run will go on from an earlier one", unsaved));

  rate.flops_per_sample = totals.flops_per_sample;
  Outcome outcome{plan.sampler.global_batch,
                  plan.steps(),
                  optimizer.counters().skipped_steps,
                  totals.seconds,
                  totals.samples_per_s,
                  rate,
                  totals.activation_bytes,
                  totals.input_wait,
                  totals.skipped_samples};
  equalize_statistics(engine, *workload.model);
  const std::vector<optim::TensorRanges> ranges = optimizer.gradient_ranges();
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (!folder) return;
    if (!ranges.empty()) {  // They may show why the run failed.
      progress.say_lines(format_range_table(ranges, plan.distributed.scales_loss()));
      save_if_possible(progress, *folder, ranges_name, format_range_lines(ranges));
    }
    try {
      refuse_failed_run(options, workload, plan, outcome, log);
    } catch (const optim::Diverged& error) {
      report_divergence(error, folder.get(), log);
    }
    conclude(progress, outcome, log);
    report_input(progress, outcome, measurement, opened.reading.workers);
    warn_of_relapse(progress, *folder, log.losses(), outcome.steps);
    save_results(progress, *folder, options, workload);
  });

  if (workload.held_out) {
    // As many samples as a micro-batch, which is known to fit. Ranks may split their shares differently.
    const std::int64_t batch =
        divide_up(plan.sampler.global_batch, std::ranges::max(world.all_gather(options.accumulate)));
    data::ReadOptions reading = opened.reading;
    reading.remedy = "The weights are saved: score them with ringfuse eval, after replacing it or with --skip-corrupt";
    try {
      outcome.score = evaluate(world, *workload.model, *workload.held_out, options, reading, batch,
                               [&] { return !stop_requests->is_raised(0, 0); });
    } catch (const comm::JobError& error) {
      if (folder && error.is_bad_input()) note_corrupt_image(plan.out);
      throw;
    }
    if (!outcome.score) return report_stop(world, progress, *stop_requests, plan, last_step, unsaved);
    progress.say(outcome.score->describe());
    log.add_events(last_step, "test/",
                   {{"loss", outcome.score->loss}, {"accuracy", field_of(outcome.score->accuracy)}});
  }
  Record summary = summarize(world, device, options, workload, outcome);
  summary.emplace_back("transport", transport);
  summary.emplace_back("resumed_from_step", first_step);
  checkpointer.add_fields(summary);
  add_accounts(summary, measurement);
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (folder) save_summary(progress, *folder, summary);
    log.finish();
  });
  return status_done;
}

}  // namespace ringfuse::launch
