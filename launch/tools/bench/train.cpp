#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/profile/job_description.hpp>
#include <ringfuse/launch/tools/bench/bench.hpp>
#include <ringfuse/launch/train/step_loop.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Single buckets, until they are as large as all gradients or take too long.
std::vector<AllReduceTiming> time_all_reduces(Bench& bench, DType wire, std::int64_t gradient_bytes, double seconds) {
  std::vector<AllReduceTiming> timings;
  if (bench.engine().world().size() == 1) return timings;
  const std::int64_t most = std::clamp<std::int64_t>(gradient_bytes, 4 << 20, 64 << 20);
  double step_end = 0;  // An exchange ends in a small all-reduce of its own, which is half of the smallest.
  for (std::int64_t bytes = 256; bytes <= most && (timings.empty() || timings.back().seconds < 0.04); bytes *= 4) {
    comm::GradientExchange exchange(bench.engine(), {{{"trial", {bytes / size_of(wire)}}}, {.wire = wire}}, 1);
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

/// The run never ends by itself, saves nothing, and says nothing on its way.
Options as_endless_run(Options options) {
  options.steps = 1'000'000'000;
  options.epochs.reset();
  options.checkpoints.is_off = true;
  return options;
}

/// Collective. `given` says for how long.
Measurement measure_steps(Bench& bench, const Options& options, const Options& given) {
  comm::Engine& engine = bench.engine();
  comm::World& world = engine.world();
  const Workload workload = load_workload(world, bench.device(), Job::train, options);
  const TrainingPlan plan(options, workload, world);
  world.require_same(plan.identity);
  const auto& listed = workload.model->parameters();
  optim::DistributedOptimizer optimizer(engine, {listed.begin(), listed.end()}, plan.optimizer.make(),
                                        plan.distributed);
  Progress silent(ProgressStyle::none, world.rank());
  Checkpointer checkpointer(world, options, workload, plan, optimizer, nullptr, silent);
  StopRequests stop_requests(options.checkpoints);
  StepLog log(plan, options.log_every, silent, nullptr, {});
  StepProfiler accounts(engine, optimizer.plan(), options.accumulate);
  Throughput rate;

  Measurement measurement;
  std::int64_t end = plan.steps();
  const auto is_last = [&](std::int64_t step, const StepTimes& times) {
    if (step != options.bench.dropped_steps) return step == end;
    const double seconds = std::ranges::max(world.all_gather(times.recent_seconds_per_step()));
    end = step + given.steps.value_or(std::clamp<std::int64_t>(
                     std::llround(std::min(options.bench.seconds / seconds, 1e8)), 5, 100'000'000));
    accounts.close(measurement);
    return false;
  };
  const RunTotals totals = StepLoop{engine,       options,       workload, plan, bench.reading(), optimizer,
                                    checkpointer, stop_requests, log,      rate, accounts,        is_last}
                               .run({}, measurement);
  describe_job(measurement, engine, bench.opened(), options, workload, optimizer, totals.activation_bytes);
  comm::barrier(engine);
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

/// Collective. Throws if --out names a file that is no measurement.
void require_room_for_measurement(comm::World& world, const std::string& out) {
  world.together([&] {
    if (world.rank() == 0 && !out.empty())
      require_overwritable(out, [&](std::string_view /*start*/) { return is_measurement_file(out); });
  });
}

}  // namespace

ExitStatus bench_train(comm::World& world, const Options& given) {
  const Options options = as_endless_run(given);
  world.require_same({{"--steps", fmt::to_string(given.steps.value_or(0))},
                      {"--seconds", fmt::to_string(given.bench.seconds)},
                      {"--drop-steps", fmt::to_string(given.bench.dropped_steps)}});
  require_room_for_measurement(world, options.out);
  Bench bench(world, options);
  Measurement measurement = measure_steps(bench, options, given);
  std::int64_t bytes = 0;
  for (const BucketProfile& bucket : measurement.buckets) bytes += bucket.bytes;
  measurement.all_reduce =
      time_all_reduces(bench, options.fusion(options.amp).wire, bytes, std::min(0.05, options.bench.seconds / 50));

  require_room_for_measurement(world, options.out);
  world.together([&] {
    if (world.rank() == 0 && !options.out.empty()) io::write_atomically(options.out, to_json(measurement));
  });
  std::string line = to_json(measurement, -1);
  line.pop_back();
  Progress(ProgressStyle::none, world.rank())
      .say_lines(options.bench.json
                     ? line
                     : fmt::format("{}\n{} steps at {:.0f} samples/s{}\n{}\npeak memory: {}", bench.describe(),
                                   measurement.steps, measurement.samples_per_s(),
                                   measurement.is_oversubscribed ? ", oversubscribed" : "",
                                   describe_breakdown(measurement.mean()), describe_memory(measurement.memory)));
  return status_done;
}

}  // namespace ringfuse::launch
