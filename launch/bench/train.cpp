#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/accounts/circumstances.hpp>
#include <ringfuse/launch/bench/bench.hpp>
#include <ringfuse/launch/jobs.hpp>
#include <ringfuse/launch/step_loop.hpp>

namespace ringfuse::launch {
namespace {

/// Collective. Averages that travel as gradients do, until they are as large as any bucket or take too long.
std::vector<AllReduceTiming> time_all_reduces(Bench& bench, const comm::FusionPlan& plan, double seconds) {
  std::vector<AllReduceTiming> timings;
  if (bench.engine().world().size() == 1) return timings;
  const DType wire = plan.options().wire;
  const std::int64_t most = std::clamp<std::int64_t>(plan.size() * size_of(wire), 4 << 20, 64 << 20);
  for (std::int64_t bytes = 256; bytes <= most && (timings.empty() || timings.back().seconds < 0.04); bytes *= 4) {
    const Tensor values = Tensor::zeros(bench.device(), {bytes / size_of(wire)});
    const auto reduce = [&] { comm::all_reduce(bench.engine(), "trial", values, {.wire = wire}).wait(); };
    reduce();
    timings.push_back({bytes, bench.time(seconds, reduce).median});
  }
  comm::barrier(bench.engine());
  return timings;
}

/// The run never ends by itself, saves nothing, and says nothing on its way.
Options as_endless_run(Options options) {
  options.steps = 1'000'000'000;
  options.epochs.reset();
  options.checkpoints.is_off = true;
  return options;
}

}  // namespace

ExitStatus bench_train(comm::World& world, const Options& given) {
  const Options options = as_endless_run(given);
  world.require_same({{"--steps", fmt::to_string(given.steps.value_or(0))},
                      {"--seconds", fmt::to_string(given.bench.seconds)},
                      {"--drop-steps", fmt::to_string(given.bench.dropped_steps)}});
  Bench bench(world, options);
  comm::Engine& engine = bench.engine();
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
  StepAccounts accounts(engine, optimizer.plan(), options.accumulate);
  WorkRate rate;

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
  const Tally tally = StepLoop{engine,       options,       workload, plan, bench.reading(), optimizer,
                               checkpointer, stop_requests, log,      rate, accounts,        is_last}
                          .run({}, measurement);
  add_circumstances(measurement, engine, bench.opened(), options, workload, optimizer, tally.activation_bytes);
  measurement.all_reduce = time_all_reduces(bench, optimizer.plan(), std::min(0.05, options.bench.seconds / 50));

  world.together([&] {
    if (world.rank() == 0 && !options.out.empty()) io::write_atomically(options.out, to_json(measurement));
  });
  std::string line = to_json(measurement, -1);
  line.pop_back();
  silent.say(options.bench.json ? line
                                : fmt::format("{}\n{} steps at {:.0f} samples/s{}\n{}\npeak memory: {}",
                                              bench.describe(), measurement.steps, measurement.samples_per_s(),
                                              measurement.is_oversubscribed ? ", oversubscribed" : "",
                                              describe_parts(measurement.mean()), describe_memory(measurement.memory)));
  return status_done;
}

}  // namespace ringfuse::launch
