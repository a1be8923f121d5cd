#include <fmt/format.h>

#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/train/step_loop.hpp>

namespace ringfuse::launch {
namespace {

Measurement measure_steps(Runtime& runtime, RunConfig config, const comm::StudyRun& steps) {
  config.loop.steps = LoopConfig::endless;
  config.checkpoint.is_off = true;
  config.output.progress = ProgressStyle::none;
  if (!steps.out.empty()) {
    config.output.folder.clear();
    config.output.timeline = {};
  }
  TrainingRun run(runtime, config);
  run.start();
  Measurement measurement = StepLoop(run).record(steps);
  comm::barrier(runtime.engine());
  return measurement;
}

bool is_measurement_file(const std::string& path) {
  try {
    read_measurement(path);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// Collective. Throws if --out names a file that is not a measurement.
void require_out_overwritable(comm::World& world, const std::string& out) {
  world.run_and_sync_errors([&] {
    if (world.rank() == 0 && !out.empty())
      require_overwritable(out, [&](std::string_view /*start*/) { return is_measurement_file(out); });
  });
}

}  // namespace

ExitStatus bench_train(comm::World& world, const RunConfig& config, const BenchConfig& options) {
  const comm::StudyRun steps = comm::StudyRun::from_environment().value_or(
      comm::StudyRun{options.warmup_steps, options.steps.value_or(0), options.seconds});
  const std::string& out = steps.out.empty() ? options.out : steps.out;
  world.require_same({{"--steps", fmt::to_string(steps.steps)},
                      {"--seconds", fmt::to_string(steps.seconds)},
                      {"--drop-steps", fmt::to_string(steps.warmup_steps)}});
  require_out_overwritable(world, out);
  Runtime runtime(world, config);
  const Measurement measurement = measure_steps(runtime, config, steps);
  const Bench bench(runtime, options.json);

  require_out_overwritable(world, out);
  world.run_and_sync_errors([&] {
    if (world.rank() == 0 && !out.empty()) io::write_atomically(out, to_json(measurement));
  });
  std::string line = to_json(measurement, -1);
  line.pop_back();
  Progress(ProgressStyle::none, world.rank())
      .print_lines(options.json ? line
                                : fmt::format("{}\n{} steps at {:.0f} samples/s{}\n{}\npeak memory: {}",
                                              bench.describe(), measurement.steps, measurement.samples_per_s(),
                                              measurement.is_oversubscribed ? ", oversubscribed" : "",
                                              describe_breakdown(measurement.mean()), describe_memory(measurement)));
  return status_done;
}

}  // namespace ringfuse::launch
