#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/launch/cautions.hpp>
#include <ringfuse/launch/data_report.hpp>
#include <ringfuse/launch/device_choice.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/passes.hpp>
#include <ringfuse/launch/range_table.hpp>
#include <ringfuse/launch/skipped_samples.hpp>
#include <ringfuse/launch/step_log.hpp>
#include <ringfuse/launch/stopwatch.hpp>
#include <ringfuse/launch/summary.hpp>
#include <ringfuse/launch/training_plan.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

Outcome run_steps(comm::Engine& engine, const Options& options, const Workload& workload, const TrainingPlan& plan,
                  optim::DistributedOptimizer& optimizer, const data::ReadOptions& reading, WorkRate rate,
                  StepLog& log) {
  Device& device = engine.device();
  comm::Activity& activity = engine.world().activity();
  const Passes passes(engine, *workload.model, optimizer, options);
  data::Loader loader(*workload.training, plan.sampler, {0, plan.steps()}, device, options.image_type(), reading);
  SkippedSamples skipped;
  const std::int64_t lasting_bytes = device.memory().usage().in_use;
  const double earlier_flops = device.compute_stream().flops();
  device.memory().reset_peak();
  StepTimes times;
  Stopwatch stopwatch;
  for (std::int64_t step = 0; step < plan.steps(); ++step) {
    const ProfileRange range(device, "step");
    activity.start_step(step + 1);
    activity.enter("the input");
    data::Batch batch = loader.next();
    skipped.add(batch);
    const bool is_whole = batch.global_size == plan.sampler.places(0).size;
    if (reading.skips_corrupt) recount(engine, batch);
    if (batch.global_size == 0) log.expect_no_loss(step + 1);
    passes.run(step, batch);
    if (rate.flops_per_sample == 0 && batch.size() > 0)
      rate.flops_per_sample = (device.compute_stream().flops() - earlier_flops) / static_cast<double>(batch.size());
    const std::optional<optim::StepReport> earlier = optimizer.step(plan.schedule.rate_at(step));
    times.add(stopwatch.lap(), batch.global_size, is_whole);
    const comm::Activity::Scope logging = activity.take_long("the log");  // A pager may hold the output up.
    if (earlier) log.add(*earlier, times, rate, stopwatch.seconds(), loader.seconds_waited());
  }
  if (const auto last = optimizer.finish()) log.add(*last, times, rate, stopwatch.seconds(), loader.seconds_waited());
  return {plan.sampler.global_batch,
          plan.steps(),
          log.last().skipped_so_far,
          stopwatch.seconds(),
          times.median_samples_per_s(),
          rate,
          device.memory().usage().peak - lasting_bytes,
          loader.seconds_waited(),
          skipped.count()};
}

/// Collective. The longest wait, and the sum of the skipped samples.
void pool_input_costs(comm::World& world, Outcome& outcome) {
  outcome.input_wait = std::ranges::max(world.all_gather(outcome.input_wait));
  const std::vector<std::int64_t> skipped = world.all_gather(outcome.skipped_samples);
  outcome.skipped_samples = std::reduce(skipped.begin(), skipped.end());
}

void report_input(Progress& progress, const Outcome& outcome, int workers) {
  const double share = outcome.input_wait / outcome.seconds;
  progress.say_unless_quiet(fmt::format(
      "input  waited {:.2f} s ({:.1f}% of the run){}", outcome.input_wait, 100 * share,
      outcome.skipped_samples > 0 ? fmt::format("; left out {} corrupt samples", outcome.skipped_samples) : ""));
  if (share < 0.1 || outcome.input_wait < 2) return;
  progress.warn(
      fmt::format("a rank waited for its input {:.0f}% of the time, with --workers {}. Give the ranks more cores or "
                  "workers, or move the data to a faster disk; ringfuse bench input measures it",
                  100 * share, workers));
}

/// Collective. Of all ranks together; 0 unless that of each is known. Ranks that share a GPU have no peak of their own.
double peak_flops(comm::World& world, const OpenDevice& opened, const Options& options, const Workload& workload) {
  const double known = opened.gpus_are_shared ? 0 : opened.device->peak_flops(options.amp, workload.uses_tf32);
  const std::vector<double> peaks = world.all_gather(options.peak_teraflops ? 1e12 * *options.peak_teraflops : known);
  return std::ranges::min(peaks) > 0 ? std::accumulate(peaks.begin(), peaks.end(), 0.0) : 0;
}

/// A run can end before the optimizer has seen enough to give up on it.
void refuse_if_diverged(const models::Module& model, DType amp, const StepLog& log) {
  const LargestWeight largest = find_largest_weight(model);
  const bool fits = amp == DType::fp16 ? largest.magnitude <= 65504 : std::isfinite(largest.magnitude);
  if (fits && log.bad_losses_in_a_row() < 2) return;
  throw Error(
      fmt::format("training diverged: it ended with a loss of {:g}, and a weight of {:g} in {}. Lower the "
                  "learning rate, warm up for longer or clip the gradient",
                  log.last().loss, largest.magnitude, largest.tensor));
}

void announce(Progress& progress, const TrainingPlan& plan, const comm::FusionPlan& fusion,
              const std::string& transport, const Options& options, const WorkRate& rate) {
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
  if (outcome.skipped_steps == outcome.steps) {
    progress.warn(
        fmt::format("every step overflowed, the last one in {}, so the weights did not change. Lower "
                    "--loss-scale or --static-loss-scale, or run for longer",
                    log.last().overflowed));
  }
}

}  // namespace

void train(comm::World& world, const Options& options) {
  Progress progress(options.progress, world.rank());
  const OpenDevice opened = open_device(world, options);
  Device& device = *opened.device;
  const Workload workload = load_workload(world, device, Job::train, options);
  const TrainingPlan plan(options, workload, world);
  world.require_same(plan.identity);
  comm::Engine engine(world, device, choose_engine(world, opened, options, progress));
  const auto& listed = workload.model->parameters();
  optim::DistributedOptimizer optimizer(engine, {listed.begin(), listed.end()}, plan.optimizer.make(),
                                        plan.distributed);

  bool finished = false;
  const std::unique_ptr<RunFolder> folder = open_run_folder(world, plan.out, plan.identity, finished);
  if (finished) {
    progress.say(fmt::format("this run is already finished; its results are in {}", plan.out.string()));
    if (folder && !std::filesystem::exists(folder->weights_path())) {
      progress.warn(fmt::format("{} is gone. To make it again, choose another --out", folder->weights_path().string()));
    }
    return;
  }
  world.together([&] {
    if (folder) folder->start_training();
  });
  introduce(progress, world, device, options, workload);
  const std::string transport = world.size() > 1 ? engine.description() : "none";
  const WorkRate rate{.tokens_per_sample = workload.length,
                      .peak_flops_per_s = peak_flops(world, opened, options, workload)};
  announce(progress, plan, optimizer.plan(), transport, options, rate);
  for (const std::string& caution : cautions_about(options, workload, plan)) progress.warn(caution);
  if (folder && folder->state() == RunFolder::State::interrupted) {
    progress.say(fmt::format("{} holds an unfinished attempt at this run; starting it again", plan.out.string()));
  }

  StepLog log(plan, options.log_every, progress, folder.get());
  Outcome outcome = run_steps(engine, options, workload, plan, optimizer, opened.reading, rate, log);
  equalize_statistics(engine, *workload.model);
  pool_input_costs(world, outcome);
  const std::vector<optim::TensorRanges> ranges = optimizer.gradient_ranges();
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (!folder) return;
    if (!ranges.empty()) progress.say(format_range_table(ranges, plan.distributed.scales_loss()));
    refuse_if_diverged(*workload.model, options.amp, log);
    conclude(progress, outcome, log);
    report_input(progress, outcome, opened.reading.workers);
    models::save_weights(*workload.model, *options.model, folder->weights_path(), workload.blueprint.size.heads,
                         weights_metadata(workload));
    if (!workload.class_names.empty()) io::write_atomically(folder->classes_path(), format_class_lines(workload));
    progress.say(fmt::format("saved {}", folder->weights_path().string()));
    if (!ranges.empty()) io::write_atomically(folder->ranges_path(), format_range_lines(ranges));
  });

  if (workload.held_out) {
    // As many samples as a micro-batch, which is known to fit. Ranks may split their shares differently.
    const std::int64_t batch =
        divide_up(plan.sampler.global_batch, std::ranges::max(world.all_gather(options.accumulate)));
    data::ReadOptions reading = opened.reading;
    reading.remedy = "The weights are saved: score them with ringfuse eval, after replacing it or with --skip-corrupt";
    outcome.score = score_model(world, *workload.model, *workload.held_out, options, reading, batch);
    progress.say(outcome.score->describe());
  }
  Record summary = summarize(world, device, options, workload, outcome);
  summary.emplace_back("transport", transport);
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (folder) folder->finish(summary);
  });
}

}  // namespace ringfuse::launch
