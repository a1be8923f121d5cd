#include <fmt/format.h>

#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/launch/train/saving.hpp>
#include <ringfuse/launch/train/summary.hpp>

namespace ringfuse::launch {

ExitStatus eval(comm::World& world, const Options& options) {
  Progress progress(options.progress, world.rank());
  const OpenDevice opened = open_device(world, options);
  Device& device = *opened.device;
  const Workload workload = load_workload(world, device, Job::eval, options);
  Outcome outcome{.global_batch = options.global_batch_on(world.size()), .rate = {workload.length}};
  world.require_same(workload.identity);
  world.require_same({{"the global batch", std::to_string(outcome.global_batch)}});
  bool finished = false;
  const std::unique_ptr<RunFolder> folder = open_run_folder(world, {options.out, workload.identity}, finished);
  introduce(progress, world, device, options, workload);

  const Stopwatch stopwatch;
  const EvalResult score =
      *evaluate(world, *workload.model, *workload.held_out, options, opened.reading, outcome.global_batch);
  outcome.seconds = stopwatch.seconds();
  outcome.samples_per_s = score.times.median_samples_per_s();
  outcome.input_wait = score.input_wait;
  outcome.score = score;
  progress.say(score.describe(workload.scored_kind));

  const Record summary = summarize(world, device, options, workload, outcome);
  world.together([&] {
    const comm::Activity::Scope saving = world.activity().take_long("the save");
    if (!folder) return;
    if (!finished) save_summary(progress, *folder, summary);
    progress.say(
        fmt::format("{} {}", finished ? "this score is already in" : "saved", folder->path_of(summary_name).string()));
  });
  return status_done;
}

}  // namespace ringfuse::launch
