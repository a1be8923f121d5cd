#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/setup/data_description.hpp>
#include <ringfuse/launch/setup/warnings.hpp>
#include <ringfuse/launch/train/messages.hpp>

namespace ringfuse::launch {
namespace {

/// As in " (depth 2, width 256)"; empty for a model without such flags.
std::string describe_size(const models::ModelSize& size) {
  std::vector<std::string> sizes;
  for (const auto& [name, field] : size_flags) {
    if (size.*field > 0) sizes.push_back(fmt::format("{} {}", name, size.*field));
  }
  return sizes.empty() ? "" : fmt::format(" ({})", fmt::join(sizes, ", "));
}

std::string plural(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_checkpoint_times(Progress& progress, const CheckpointConfig& config, std::optional<double> seconds_left) {
  if (config.is_off) return;
  std::string times;
  if (config.every_steps > 0) times += fmt::format("every {} steps, ", config.every_steps);
  if (!config.every_minutes) times += "as often as its cost allows, ";
  if (config.every_minutes > 0) times += fmt::format("every {:g} minutes, ", config.every_minutes.value_or(0));
  progress.print_info(fmt::format(
      "save   a checkpoint {}on USR1 or TERM, and at the end{}", times,
      seconds_left ? fmt::format("; this job has {} left", format_duration(std::max(*seconds_left, 0.0))) : ""));
}

void print_input_wait(Progress& progress, const RunTotals& totals, const Measurement& measurement, int workers) {
  progress.print_info(fmt::format(
      "input  waited {:.2f} s ({:.1f}% of the run){}", totals.input_wait, 100 * totals.input_wait / totals.seconds,
      totals.skipped_samples > 0 ? fmt::format("; skipped {} corrupt samples", totals.skipped_samples) : ""));
  double starved = totals.input_wait;
  for (const RankProfile& rank : measurement.ranks)
    starved = std::max(starved, rank.total_input_wait() * static_cast<double>(measurement.steps));
  const double share = starved / totals.seconds;
  if (share < 0.1 || starved < 2) return;
  progress.warn(fmt::format(
      "a rank waited for the data loader {:.0f}% of the time, with --workers {}. Give the ranks more cores or "
      "--workers, or move the data to a faster disk; ringfuse bench input measures it",
      100 * share, workers));
}

}  // namespace

void print_workload(Progress& progress, const Runtime& runtime, const RunConfig& config, const Workload& workload) {
  std::int64_t parameters = 0;
  std::int64_t frozen = 0;
  for (const NamedParameter& each : workload.model->parameters()) {
    parameters += each.parameter->size();
    if (each.parameter->is_frozen()) frozen += each.parameter->size();
  }
  const comm::World& world = runtime.world();
  progress.print_info(fmt::format("ringfuse {}: {} on {}, device {}", version(), plural(world.size(), "rank"),
                                  plural(world.topology().node_count(), "node"), runtime.device().description()));
  print_data(progress, config.data.files.path, workload.data);
  progress.print_info(fmt::format("model  {}{}: {} parameters{}{}{}{}, computing in {}{}", workload.kind->name,
                                  describe_size(workload.blueprint.size), parameters,
                                  frozen > 0 ? fmt::format(" ({} frozen)", frozen) : "",
                                  config.model.init.empty() ? "" : " from " + config.model.init,
                                  config.model.new_classifier ? " with a new classifier" : "",
                                  workload.summed_colours ? ", its colour filters summed for grey images" : "",
                                  name_of(config.precision.compute_type()), workload.uses_tf32 ? " with TF32" : ""));
  for (const std::string& note : workload.notes) progress.print_info("       " + note);
  if (config.precision.tf32 && !workload.uses_tf32)
    progress.warn("--tf32 has no effect: it needs a GPU of sm_80 or later");
}

void point_to_best_weights(comm::World& world, Progress& progress, const std::string& init) {
  const std::filesystem::path run = init;
  try {
    if (world.rank() != 0 || io::status_of(run).type != io::FileType::folder ||
        !io::path_exists(run / best_weights_name))
      return;
    const RunFile summary = read_run_file(run / summary_name);
    if (summary.best_step == 0 || summary.best_step == summary.steps) return;
    progress.print_info(fmt::format("       these are the last weights, of step {}; --init {} has the best, of step {}",
                                    summary.steps, (run / best_weights_name).string(), summary.best_step));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is only a hint.
  }
}

void warn_if_any(Progress& progress, const std::string& warning) {
  if (!warning.empty()) progress.warn(warning);
}

void save_optional(Progress& progress, const RunFolder& folder, std::string_view name, std::string text) {
  const std::string failure = text.empty() ? "" : folder.save_if_possible(name, std::move(text));
  if (!failure.empty()) progress.warn(failure + ". The run goes on without it");
}

void print_plan(TrainingRun& run, const StopRequests& stop_requests) {
  Progress& progress = run.progress();
  const RunConfig& config = run.config();
  const TrainingPlan& plan = run.plan();
  const comm::BucketPlan& buckets = run.optimizer().plan();
  const std::string exchange = fmt::format(
      "; gradients are {} as {} in {} over {}", run.workload().shards ? "reduce-scattered" : "all-reduced",
      name_of(buckets.options().wire), plural(std::ssize(buckets.buckets()), "bucket"), run.runtime().transport());
  progress.print_info(fmt::format("run    {} steps of {} samples{}", plan.steps(), plan.full_batch(),
                                  plan.sampler.ranks > 1 ? exchange : ""));
  if (run.workload().shards) {
    constexpr std::array sharded{"", "the optimizer's state and the master weights",
                                 "the optimizer's state, the master weights and the gradients",
                                 "the optimizer's state, the gradients and all weights"};
    progress.print_info(
        fmt::format("zero   {} are sharded over {} ranks", sharded.at(config.memory.zero), plan.sampler.ranks));
  }
  if (const Workload& workload = run.workload(); workload.data.spec.targets.count() > 0 && !workload.kind->loss) {
    progress.print_info(fmt::format(
        "loss   {}{}; optimizer {}", loss_names.at(static_cast<std::size_t>(workload.regression_loss.kind)),
        workload.data.own_form.targets > 0 ? "" : ", on the standardised targets", plan.hyperparameters.optimizer));
  }
  if (const auto base_batch = config.optimizer.learning_rate_base_batch) {
    progress.print_info(fmt::format("lr     --lr {:g} for {} samples, scaled to {:g} for {}",
                                    plan.hyperparameters.learning_rate, *base_batch, plan.schedule.peak,
                                    plan.sampler.global_batch));
  }
  if (const double peak = run.throughput().peak_flops_per_s; peak > 0) {
    progress.print_info(
        fmt::format("peak   {} assumed for each rank, from {}", format_flops(peak / plan.sampler.ranks),
                    config.device.peak_teraflops ? "--peak-tflops" : "NVIDIA's figure for dense matmuls"));
  }
  print_checkpoint_times(progress, config.checkpoint, stop_requests.seconds_available());
  for (const std::string& warning : warnings_about(config.model, config.optimizer, run.workload(), plan))
    progress.warn(warning);
}

void print_outcome(TrainingRun& run, const Outcome& outcome, const Measurement& measurement) {
  Progress& progress = run.progress();
  const RunTotals& totals = outcome.totals;
  progress.print(
      fmt::format("trained {} steps in {} at {} samples/s, {}{}", outcome.steps, format_duration(totals.seconds),
                  format_rate(totals.samples_per_s), outcome.throughput.describe(totals.samples_per_s),
                  outcome.skipped_steps > 0 ? fmt::format("; {} skipped on overflow", outcome.skipped_steps) : ""));
  if (const std::string& tensor = run.log().last().overflowed;
      outcome.skipped_steps == outcome.steps && !tensor.empty()) {
    progress.warn(
        fmt::format("every step overflowed, the last one in {}, so the weights did not change. Lower --loss-scale, or "
                    "run for longer",
                    tensor));
  }
  print_input_wait(progress, totals, measurement, run.runtime().read_options().workers);
}

}  // namespace ringfuse::launch
