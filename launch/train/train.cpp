#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/output/range_table.hpp>
#include <ringfuse/launch/output/restarts.hpp>
#include <ringfuse/launch/setup/data_description.hpp>
#include <ringfuse/launch/train/messages.hpp>
#include <ringfuse/launch/train/run_checks.hpp>
#include <ringfuse/launch/train/running_statistics.hpp>
#include <ringfuse/launch/train/step_loop.hpp>
#include <ringfuse/launch/train/summary.hpp>
#include <ringfuse/launch/train/train.hpp>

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
    if (!io::path_exists(weights) && !io::path_exists(folder.path_of(weights_index_name)))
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
  comm::record_event("stopping", 1);
  return status_stopped;
}

/// Collective. Takes the steps that are left.
RunTotals run_steps(TrainingRun& run, StepLoop& loop, Validator* validator) {
  try {
    return loop.run();
  } catch (const data::CorruptSample&) {
    record_corrupt_image(run.plan().out);
    throw;
  } catch (const optim::Diverged&) {
    if (validator != nullptr) validator->save_best();
    throw;
  }
}

void save_breakdown(Progress& progress, const RunFolder& folder, const Measurement& measurement) {
  if (!measurement.is_valid()) return;
  progress.print_info("time   " + describe_breakdown(measurement.mean()));
  progress.print_info("memory " + describe_memory(measurement));
  save_optional(progress, folder, breakdown_name, to_json(measurement));
}

void save_weights(TrainingRun& run, const std::vector<io::TensorToSave>& tensors) {
  Progress& progress = run.progress();
  RunFolder& folder = *run.folder();
  const Workload& workload = run.workload();
  const WeightFiles files(tensors, weights_metadata(workload), run.config().memory.largest_weight_file());
  warn_if_any(progress, folder.save_weights(files));
  if (!workload.data.spec.class_names.empty())
    warn_if_any(progress, folder.save(classes_name, format_class_lines(workload.data)));
  progress.print(fmt::format("saved {}", folder.path_of(files.main_name()).string()));
}

/// Collective. Saves the weights of a run that has ended, or throws if they are of no use.
void check_and_save(TrainingRun& run, const Outcome& outcome, const Measurement& measurement) {
  Progress& progress = run.progress();
  average_statistics(run.runtime().engine(), *run.workload().model);
  const std::vector<optim::TensorRanges> ranges = run.optimizer().gradient_ranges();
  comm::World& world = run.runtime().world();
  const LargestWeight largest = find_largest_weight(run.workload(), &world);
  with_folder(run, [&](RunFolder& folder) {
    if (!ranges.empty()) {  // First, since they may show why the run failed.
      progress.print_lines(format_range_table(ranges, run.plan().distributed.scales_loss()));
      save_optional(progress, folder, ranges_name, format_range_lines(ranges));
    }
    try {
      check_run_succeeded(run.workload(), run.plan(), outcome.steps, outcome.skipped_steps,
                          outcome.totals.skipped_samples, run.log(), largest);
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
  });
  with_whole_weights(world, run.workload(),
                     [&](const std::vector<io::TensorToSave>& tensors) { save_weights(run, tensors); });
}

void report_early_stop(TrainingRun& run) {
  run.log().log_latest();
  run.progress().print(
      fmt::format("stopped early, after step {} of {}: {} validation{} brought no lower loss. A higher --patience with "
                  "--out {} goes on",
                  run.steps(), run.plan().steps(), run.validations().since_best,
                  run.validations().since_best == 1 ? "" : "s", run.plan().out.string()));
}

}  // namespace

ExitStatus train(comm::World& world, const RunConfig& config) {
  Runtime runtime(world, config);
  TrainingRun run(runtime, config);
  Progress& progress = run.progress();
  world.run_and_sync_errors(
      [&] { run_passes(run.workload(), [&] { check_batch_norm_input(config, run.workload(), run.plan()); }); });
  check_validation_flags(run);
  if (!run.open_folder()) return report_finished(run);
  with_folder(run, [&](RunFolder& folder) {
    for (const std::string& warning : folder.set_model_files(run.workload().model_files)) progress.warn(warning);
  });
  StopRequests& stop_requests = run.enable_stop_requests();
  print_workload(progress, runtime, config, run.workload());
  run.throughput().peak_flops_per_s = peak_flops(run);
  print_plan(run, stop_requests);

  run.start();
  const std::int64_t first_step = run.steps();
  const JsonRecord restarts = describe_restarts();
  const auto validator = run.workload().data.held_out ? std::make_unique<Validator>(run, stop_requests) : nullptr;
  StepLoop loop(run, validator.get());
  const RunTotals totals = run_steps(run, loop, validator.get());
  const std::string save_failure = run.wait_for_checkpoint();
  const bool has_steps_left = run.steps() < run.plan().steps();
  const bool stops_early = has_steps_left && validator && validator->is_out_of_patience();
  const bool was_stopped = has_steps_left && !stops_early;
  if (stops_early) report_early_stop(run);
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
  if (validator) {
    outcome.evaluation = validator->validate_final();
    if (!outcome.evaluation) return report_stop(run, stop_requests, save_failure);
    progress.print(outcome.evaluation->describe());
  }

  JsonRecord summary = summarize(runtime, config, run.workload().data, outcome);
  if (validator) validator->report_best(summary);
  summary.emplace_back("stopped_early", stops_early);
  summary.emplace_back("transport", runtime.transport());
  summary.emplace_back("resumed_from_step", first_step);
  summary.insert(summary.end(), restarts.begin(), restarts.end());
  run.checkpointer().add_fields(summary);
  add_breakdown(summary, loop.measurement());
  with_folder(run, [&](RunFolder& folder) {
    if (outcome.evaluation)
      save_optional(progress, folder, evaluation_name, outcome.evaluation->to_json(run.workload().data.spec));
    warn_if_any(progress, folder.finish(summary));
    run.log().finish();
  });
  return status_done;
}

}  // namespace ringfuse::launch
