#include <fmt/format.h>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/setup/load_workload.hpp>
#include <ringfuse/launch/train/messages.hpp>
#include <ringfuse/launch/train/summary.hpp>
#include <ringfuse/launch/train/train.hpp>

namespace ringfuse::launch {

ExitStatus eval(comm::World& world, const RunConfig& config) {
  Progress progress(config.output.progress, world.rank());
  const Runtime runtime(world, config);
  const Workload workload = load_workload(world, runtime.device(), config);
  const std::int64_t global_batch = config.loop.global_batch_on(world.size(), workload.kind->recipe);
  world.require_same(workload.identity);
  world.require_same({{"the global batch", std::to_string(global_batch)}});
  bool is_finished = false;
  const std::unique_ptr<RunFolder> folder =
      open_run_folder(world, {config.output.folder, workload.identity}, is_finished);
  print_workload(progress, runtime, config, workload);
  point_to_best_weights(world, progress, config.model.init);

  const Stopwatch stopwatch;
  const EvalResult result = evaluate(world, workload, config.precision, {global_batch, runtime.read_options()}).value();
  require_finite_loss(world, result, workload, config.precision);
  const Outcome outcome{.global_batch = global_batch,
                        .totals = {.seconds = stopwatch.seconds(),
                                   .input_wait = result.input_wait,
                                   .samples_per_s = result.times.median_samples_per_s()},
                        .throughput = {workload.sequence_length},
                        .evaluation = result};
  progress.print(result.describe(workload.data.evaluates_training_samples));

  const JsonRecord summary = summarize(runtime, config, workload.data, outcome);
  world.run_and_sync_errors([&] {
    const comm::Activity::Scope saving = world.activity().enter_long_phase("the save");
    if (!folder) return;
    if (!is_finished) {
      warn_if_any(progress, folder->finish(summary));
      save_optional(progress, *folder, evaluation_name, result.to_json(workload.data.spec));
    }
    progress.print(fmt::format("{} {}", is_finished ? "this result is already in" : "saved",
                               folder->path_of(summary_name).string()));
  });
  return status_done;
}

}  // namespace ringfuse::launch
