#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/tools/bench/commands.hpp>
#include <ringfuse/launch/train/step_loop.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Times single buckets of growing size, until one is as large as all gradients or takes too long.
std::vector<AllReduceTiming> time_all_reduces(Bench& bench, DType wire, std::int64_t gradient_bytes, double seconds) {
  std::vector<AllReduceTiming> timings;
  if (bench.engine().world().size() == 1) return timings;
  const std::int64_t max_bytes = std::clamp<std::int64_t>(gradient_bytes, 4 << 20, 64 << 20);
  // Every exchange ends in a small all-reduce of its own, whose time is taken as half that of the smallest exchange.
  double step_end = 0;
  for (std::int64_t bytes = 256; bytes <= max_bytes && (timings.empty() || timings.back().seconds < 0.04); bytes *= 4) {
    comm::GradientExchange exchange(bench.engine(), {{{"benchmark", {bytes / size_of(wire)}}}, {.wire = wire}}, 1);
    const auto reduce = [&] {
      exchange.mark_ready(0);
      exchange.finish_step();
    };
    reduce();
    const double both = bench.time(seconds, reduce).median;
    if (timings.empty()) step_end = both / 2;
    timings.push_back({bytes, std::max(both - step_end, both / 2)});
    comm::barrier(bench.engine());
  }
  return timings;
}

/// Collective. Warms up, and then measures as many steps as fit in --seconds. The engine is free again on return.
Measurement measure_steps(Runtime& runtime, RunConfig config, const BenchConfig& options) {
  config.loop.steps = LoopConfig::endless;
  config.checkpoint.is_off = true;
  config.output.progress = ProgressStyle::none;
  TrainingRun run(runtime, config);
  run.start();
  StepLoop loop(run);
  std::int64_t last_step = 0;
  loop.run([&] {
    if (run.steps() != options.warmup_steps) return run.steps() == last_step;
    const double seconds = std::ranges::max(runtime.world().all_gather(run.step_times().recent_seconds_per_step()));
    last_step = run.steps() + options.steps.value_or(std::clamp<std::int64_t>(
                                  std::llround(std::min(options.seconds / seconds, 1e8)), 5, 100'000'000));
    loop.restart_profile();
    return false;
  });
  comm::barrier(runtime.engine());
  return loop.measurement();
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
  world.require_same({{"--steps", fmt::to_string(options.steps.value_or(0))},
                      {"--seconds", fmt::to_string(options.seconds)},
                      {"--drop-steps", fmt::to_string(options.warmup_steps)}});
  require_out_overwritable(world, options.out);
  Runtime runtime(world, config);
  Measurement measurement = measure_steps(runtime, config, options);
  Bench bench(runtime, options.json);
  std::int64_t bytes = 0;
  for (const BucketProfile& bucket : measurement.buckets) bytes += bucket.bytes;
  measurement.all_reduce = time_all_reduces(bench, config.comm.wire.value_or(config.precision.compute_type()), bytes,
                                            std::min(0.05, options.seconds / 50));

  require_out_overwritable(world, options.out);
  world.run_and_sync_errors([&] {
    if (world.rank() == 0 && !options.out.empty()) io::write_atomically(options.out, to_json(measurement));
  });
  std::string line = to_json(measurement, -1);
  line.pop_back();
  Progress(ProgressStyle::none, world.rank())
      .print_lines(options.json
                       ? line
                       : fmt::format("{}\n{} steps at {:.0f} samples/s{}\n{}\npeak memory: {}", bench.describe(),
                                     measurement.steps, measurement.samples_per_s(),
                                     measurement.is_oversubscribed ? ", oversubscribed" : "",
                                     describe_breakdown(measurement.mean()), describe_memory(measurement.memory)));
  return status_done;
}

}  // namespace ringfuse::launch
