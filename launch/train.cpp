#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/core/autocast.hpp>
#include <ringfuse/core/data/loader.hpp>
#include <ringfuse/core/ops/loss.hpp>
#include <ringfuse/launch/device_choice.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/run_folder.hpp>
#include <ringfuse/launch/stopwatch.hpp>
#include <ringfuse/launch/summary.hpp>
#include <ringfuse/launch/training_plan.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

/// Takes each step's report to the screen and to metrics.jsonl.
class StepLog {
 public:
  StepLog(const TrainingPlan& plan, std::int64_t log_every, Progress& progress, RunFolder* folder)
      : plan_(plan), log_every_(log_every), progress_(progress), folder_(folder) {}

  void add(const optim::StepReport& report, const StepTimes& times, double seconds) {
    last_ = report;
    bad_losses_in_a_row_ = std::isfinite(report.loss) ? 0 : bad_losses_in_a_row_ + 1;
    const std::int64_t epoch = plan_.sampler.epoch_of(report.step - 1) + 1;
    const bool logged = report.step % log_every_ == 0 || report.step == 1 || report.step == plan_.steps();
    const double seconds_left = static_cast<double>(plan_.steps() - report.step) * times.recent_seconds_per_step();
    progress_.show({report.step, plan_.steps(), epoch, plan_.epochs(), report.loss, report.learning_rate,
                    times.recent_samples_per_s(), seconds_left},
                   logged);
    if (!logged || folder_ == nullptr) return;
    write({{"step", report.step},
           {"epoch", epoch},
           {"loss", report.loss},
           {"lr", report.learning_rate},
           {"grad_norm", report.gradient_norm},
           {"loss_scale", double{report.loss_scale}},
           {"skipped", !report.overflowed.empty()},
           {"samples_per_s", static_cast<float>(times.recent_samples_per_s())},
           {"seconds", std::round(1000 * seconds) / 1000}});
  }

  const optim::StepReport& last() const { return last_; }
  std::int64_t bad_losses_in_a_row() const { return bad_losses_in_a_row_; }

 private:
  /// A full disk may be free again by the time the weights are saved, so it does not end the run.
  void write(const Record& line) {
    try {
      folder_->log(line);
    } catch (const Error& error) {
      if (!std::exchange(warned_, true)) {
        progress_.warn(fmt::format("{}. Training goes on; free some space before it ends", error.what()));
      }
    }
  }

  const TrainingPlan& plan_;
  std::int64_t log_every_;
  Progress& progress_;
  RunFolder* folder_;
  optim::StepReport last_;
  std::int64_t bad_losses_in_a_row_ = 0;
  bool warned_ = false;
};

Variable forward(models::Module& model, const data::Batch& batch, Range rows) {
  const ProfileRange range(batch.images.device(), "forward");
  return ops::cross_entropy(model.forward(Variable(batch.images.rows(rows))), batch.labels.rows(rows));
}

void forward_and_backward(models::Module& model, optim::DistributedOptimizer& optimizer, const data::Batch& batch,
                          const Options& options, comm::Activity& activity) {
  const Autocast autocast{AutocastPolicy(options.amp)};
  const Range own{0, batch.labels.size()};
  const std::int64_t parts = std::min(options.accumulate, own.size);
  for (std::int64_t part = 0; part < parts; ++part) {
    const Range rows = even_part(own, parts, part);
    activity.enter("forward");
    const Variable loss = forward(model, batch, rows);
    const double share = static_cast<double>(rows.size) / static_cast<double>(batch.global_size);
    if (part + 1 < parts) {
      optimizer.accumulate(loss, share);
    } else {
      optimizer.backward(loss, share);
    }
  }
}

Outcome run_steps(comm::Engine& engine, const Options& options, const Workload& workload, const TrainingPlan& plan,
                  optim::DistributedOptimizer& optimizer, StepLog& log) {
  Device& device = engine.device();
  comm::Activity& activity = engine.world().activity();
  data::Loader loader(*workload.training, plan.sampler, {0, plan.steps()}, device, options.amp);
  StepTimes times;
  Stopwatch stopwatch;
  for (std::int64_t step = 0; step < plan.steps(); ++step) {
    const ProfileRange range(device, "step");
    activity.start_step(step + 1);
    activity.enter("the input");
    forward_and_backward(*workload.model, optimizer, loader.next(), options, activity);
    const std::optional<optim::StepReport> earlier = optimizer.step(plan.schedule.rate_at(step));
    const std::int64_t samples = plan.sampler.places(step).size;
    times.add(stopwatch.lap(), samples, samples == plan.sampler.places(0).size);
    const comm::Activity::Scope logging = activity.take_long("the log");  // A pager may hold the output up.
    if (earlier) log.add(*earlier, times, stopwatch.seconds());
  }
  if (const auto last = optimizer.finish()) log.add(*last, times, stopwatch.seconds());
  return {plan.sampler.global_batch, plan.steps(), log.last().skipped_so_far, stopwatch.seconds(),
          times.median_samples_per_s()};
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
              const std::string& transport) {
  const std::size_t buckets = fusion.buckets().size();
  const std::string exchange = fmt::format("; gradients travel as {} in {} bucket{} over {}",
                                           name_of(fusion.options().wire), buckets, buckets == 1 ? "" : "s", transport);
  progress.say_unless_quiet(fmt::format("run    {} steps of {} samples{}", plan.steps(), plan.sampler.places(0).size,
                                        plan.sampler.ranks > 1 ? exchange : ""));
  if (plan.schedule.warmup_steps > plan.steps()) {
    progress.warn(fmt::format("--warmup-steps {} outlasts the run, so the learning rate never reaches --lr",
                              plan.schedule.warmup_steps));
  }
}

void conclude(Progress& progress, const Outcome& outcome, const StepLog& log) {
  progress.say(
      fmt::format("trained {} steps in {} at {:.0f} samples/s{}", outcome.steps, format_duration(outcome.seconds),
                  outcome.samples_per_s,
                  outcome.skipped_steps > 0 ? fmt::format("; {} skipped on overflow", outcome.skipped_steps) : ""));
  if (outcome.skipped_steps == outcome.steps) {
    progress.warn(
        fmt::format("every step overflowed, the last one in {}, so the weights did not change. Lower "
                    "--loss-scale, or run for longer",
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
  optim::DistributedOptimizer optimizer(engine, {listed.begin(), listed.end()}, std::make_unique<optim::Sgd>(plan.sgd),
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
  announce(progress, plan, optimizer.plan(), transport);
  if (folder && folder->state() == RunFolder::State::interrupted) {
    progress.say(fmt::format("{} holds an unfinished attempt at this run; starting it again", plan.out.string()));
  }

  StepLog log(plan, options.log_every, progress, folder.get());
  Outcome outcome = run_steps(engine, options, workload, plan, optimizer, log);
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (!folder) return;
    refuse_if_diverged(*workload.model, options.amp, log);
    conclude(progress, outcome, log);
    models::save_weights(*workload.model, *options.model, folder->weights_path());
    progress.say(fmt::format("saved {}", folder->weights_path().string()));
  });

  if (workload.held_out) {
    // As many samples as a micro-batch, which is known to fit. Ranks may split their shares differently.
    const std::int64_t batch =
        divide_up(plan.sampler.global_batch, std::ranges::max(world.all_gather(options.accumulate)));
    outcome.score = score_model(world, *workload.model, *workload.held_out, options.amp, batch);
    progress.say(outcome.score->describe());
  }
  Record summary = summarize(world, device, options, outcome);
  summary.emplace_back("transport", transport);
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (folder) folder->finish(summary);
  });
}

}  // namespace ringfuse::launch
