#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/range_table.hpp>
#include <ringfuse/launch/setup/data_description.hpp>
#include <ringfuse/launch/train/messages.hpp>
#include <ringfuse/launch/train/run_checks.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>
#include <ringfuse/launch/train/step_loop.hpp>
#include <ringfuse/launch/train/summary.hpp>
#include <ringfuse/launch/train/train.hpp>
#include <ringfuse/models/weights.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Runs `work` on rank 0, which has the folder. The others wait however long it takes, and share its error.
void with_folder(TrainingRun& run, const std::function<void(RunFolder&)>& work) {
  comm::World& world = run.runtime().world();
  world.run_and_sync_errors([&] {
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the save");
    if (run.folder() != nullptr) work(*run.folder());
  });
}

void warn_if_any(Progress& progress, const std::string& warning) {
  if (!warning.empty()) progress.warn(warning);
}

/// For a file whose loss is no reason to lose the weights.
void save_optional(Progress& progress, const RunFolder& folder, std::string_view name, std::string text) {
  const std::string failure = folder.save_if_possible(name, std::move(text));
  if (!failure.empty()) progress.warn(failure + ". The run goes on without it");
}

/// Collective. The peak of all ranks together; 0 unless that of each is known. Ranks that share a GPU have none.
double peak_flops(const TrainingRun& run) {
  const Runtime& runtime = run.runtime();
  const double known = runtime.rank_device().gpus_are_shared
                           ? 0
                           : runtime.device().peak_flops(run.plan().distributed.compute_type, run.workload().uses_tf32);
  const std::optional<double> stated = run.config().device.peak_teraflops;
  const std::vector<double> peaks = runtime.world().all_gather(stated ? 1e12 * *stated : known);
  return std::ranges::min(peaks) > 0 ? std::accumulate(peaks.begin(), peaks.end(), 0.0) : 0;
}

ExitStatus report_finished(TrainingRun& run) {
  run.progress().print(fmt::format("this run is already finished; its results are in {}", run.plan().out.string()));
  with_folder(run, [&](const RunFolder& folder) {
    const std::filesystem::path weights = folder.path_of(weights_name);
    if (!io::path_exists(weights))
      run.progress().warn(fmt::format("{} is gone. To make it again, remove summary.json", weights.string()));
  });
  return status_done;
}

/// Collective. `save_failure` says why the last checkpoint was not written, if it was not.
ExitStatus report_stop(TrainingRun& run, const StopRequests& stop_requests, const std::string& save_failure) {
  const std::string stop = fmt::format("stopped after step {} of {} {}", run.steps(), run.plan().steps(),
                                       stop_requests.cause(run.runtime().world()));
  if (!save_failure.empty()) {
    throw comm::JobError(
        fmt::format("{}, but could not save: {}; the same command then resumes from the checkpoint before, if any",
                    stop, save_failure),
        /*bad_input=*/false);
  }
  run.progress().print(fmt::format("{}; the same command resumes from {}", stop,
                                   CheckpointStore(run.plan().out).path_of(run.steps()).string()));
  return status_stopped;
}

/// Collective. Takes the steps that are left.
RunTotals run_steps(TrainingRun& run, StepLoop& loop) {
  try {
    return loop.run();
  } catch (const data::CorruptSample&) {
    record_corrupt_image(run.plan().out);
    throw;
  }
}

void save_breakdown(Progress& progress, const RunFolder& folder, const Measurement& measurement) {
  if (!measurement.is_valid()) return;
  progress.print_info("time   " + describe_breakdown(measurement.mean()));
  progress.print_info("memory " + describe_memory(measurement.memory));
  save_optional(progress, folder, breakdown_name, to_json(measurement));
}

void save_weights(Progress& progress, RunFolder& folder, const Workload& workload) {
  const std::filesystem::path path = folder.path_of(weights_name);
  std::int64_t bytes = 0;
  for (const NamedParameter& each : workload.model->parameters()) bytes += each.parameter->value().bytes();
  warn_if_any(progress, folder.save_weights(bytes, [&](const io::BeforeCommit& before_commit) {
    models::save_weights(*workload.model, *workload.kind, path, workload.blueprint.size, workload.metadata,
                         before_commit);
  }));
  if (!workload.data.spec.class_names.empty())
    warn_if_any(progress, folder.save(classes_name, format_class_lines(workload.data)));
  progress.print(fmt::format("saved {}", path.string()));
}

/// Collective. Saves the weights of a run that has taken all its steps, or throws if they are of no use.
void check_and_save(TrainingRun& run, const Outcome& outcome, const Measurement& measurement) {
  Progress& progress = run.progress();
  average_statistics(run.runtime().engine(), *run.workload().model);
  const std::vector<optim::TensorRanges> ranges = run.optimizer().gradient_ranges();
  with_folder(run, [&](RunFolder& folder) {
    if (!ranges.empty()) {  // First, since they may show why the run failed.
      progress.print_lines(format_range_table(ranges, run.plan().distributed.scales_loss()));
      save_optional(progress, folder, ranges_name, format_range_lines(ranges));
    }
    try {
      check_run_succeeded(run.workload(), run.plan(), outcome.skipped_steps, outcome.totals.skipped_samples, run.log());
    } catch (const optim::Diverged& error) {
      run.report_divergence(error);
    }
    print_outcome(run, outcome, measurement);
    // The loss has risen, but not so far that the weights are surely of no use.
    if (const LossHistory& losses = run.log().losses(); losses.has_regressed(outcome.steps)) {
      progress.warn(fmt::format("the loss ended at {:.4g}, after {:.4g} at its best and {:.4g} at its worst{}",
                                losses.recent, losses.lowest, losses.peak,
                                folder.record_divergence(losses.healthy_until)));
    }
    save_weights(progress, folder, run.workload());
  });
}

/// Collective. Returns nothing if a rank is asked to stop meanwhile.
std::optional<EvalResult> evaluate_trained(TrainingRun& run, StopRequests& stop_requests) {
  comm::World& world = run.runtime().world();
  // As many samples as a micro-batch, which is known to fit. Ranks may have different --accumulate.
  const std::int64_t batch =
      divide_up(run.plan().sampler.global_batch, std::ranges::max(world.all_gather(run.config().loop.accumulate)));
  data::ReadOptions reading = run.runtime().read_options();
  reading.remedy = "The weights are saved: evaluate them with ringfuse eval, after replacing it or with --skip-corrupt";
  try {
    return evaluate(world, run.workload(), run.config().precision, reading, batch,
                    [&] { return stop_requests.should_stop(0, 0); });
  } catch (const comm::JobError& error) {
    if (run.folder() != nullptr && error.is_bad_input()) record_corrupt_image(run.plan().out);
    throw;
  }
}

}  // namespace

ExitStatus train(comm::World& world, const RunConfig& config) {
  Runtime runtime(world, config);
  TrainingRun run(runtime, config);
  Progress& progress = run.progress();
  world.run_and_sync_errors([&] { check_batch_norm_input(config, run.workload(), run.plan()); });
  if (!run.open_folder()) return report_finished(run);
  StopRequests& stop_requests = run.enable_stop_requests();
  print_workload(progress, runtime, config, run.workload());
  run.throughput().peak_flops_per_s = peak_flops(run);
  print_plan(run, stop_requests);

  run.start();
  const std::int64_t first_step = run.steps();
  StepLoop loop(run);
  const RunTotals totals = run_steps(run, loop);
  const std::string save_failure = run.wait_for_checkpoint();
  const bool was_stopped = run.steps() < run.plan().steps();
  with_folder(run, [&](const RunFolder& folder) {
    save_breakdown(progress, folder, loop.measurement());
    if (was_stopped) run.log().finish();
  });
  if (was_stopped) return report_stop(run, stop_requests, save_failure);
  if (!save_failure.empty())
    progress.warn(
        fmt::format("no checkpoint of the last step: {}. A longer run will go on from an earlier one", save_failure));

  Outcome outcome{run.plan().sampler.global_batch, run.steps(), run.optimizer().counters().skipped_steps, totals,
                  run.throughput()};
  outcome.throughput.flops_per_sample = totals.flops_per_sample;
  check_and_save(run, outcome, loop.measurement());
  if (run.workload().data.held_out) {
    outcome.evaluation = evaluate_trained(run, stop_requests);
    if (!outcome.evaluation) return report_stop(run, stop_requests, save_failure);
    progress.print(outcome.evaluation->describe());
    run.log().add_events(
        run.steps(), "test/",
        {{"loss", outcome.evaluation->loss}, {"accuracy", number_or_null(outcome.evaluation->accuracy)}});
  }

  JsonRecord summary = summarize(runtime, config, run.workload().data, outcome);
  summary.emplace_back("transport", runtime.transport());
  summary.emplace_back("resumed_from_step", first_step);
  run.checkpointer().add_fields(summary);
  add_breakdown(summary, loop.measurement());
  with_folder(run, [&](RunFolder& folder) {
    warn_if_any(progress, folder.finish(summary));
    run.log().finish();
  });
  return status_done;
}

}  // namespace ringfuse::launch
