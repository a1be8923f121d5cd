#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/profile/timeline_file.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/train/forward_backward.hpp>
#include <ringfuse/launch/train/skipped_samples.hpp>
#include <ringfuse/launch/train/step_loop.hpp>

namespace ringfuse::launch {

using optim::StepFlag;

RunTotals StepLoop::run(const RunTotals& earlier, Measurement& measurement) const {
  const std::int64_t first = optimizer.counters().steps;
  if (first == plan.steps()) return earlier;
  Device& device = engine.device();
  comm::World& world = engine.world();
  const ForwardBackward passes(engine, *workload.model, optimizer, options);
  data::Loader loader(*workload.training, plan.sampler, {first, plan.steps() - first}, device, options.image_type(),
                      reading);
  SkippedSamples skipped;
  TimelineFile timeline(engine, options.timeline, first + 1, plan.steps());
  const std::int64_t lasting_bytes = device.memory().usage().in_use;
  const double earlier_flops = device.compute_stream().flops();
  device.memory().reset_peak();
  StepTimes times;
  Stopwatch stopwatch;

  const auto own_totals = [&] {
    return RunTotals{earlier.seconds + stopwatch.seconds(),
                     earlier.input_wait + loader.seconds_waited(),
                     (world.rank() == 0 ? earlier.skipped_samples : 0) + skipped.count(),
                     times.median_samples_per_s(),
                     rate.flops_per_sample,
                     device.memory().usage().peak - lasting_bytes,
                     log.latest_loss(),
                     log.bad_losses_in_a_row(),
                     log.losses()};
  };
  bool saves = false;
  bool stops = false;
  const auto take = [&](const std::optional<optim::StepReport>& report) {
    if (!report) return;
    const comm::Activity::Scope logging = world.activity().take_long("the log");  // A pager may hold the output up.
    log.add(*report, times, rate, earlier.seconds + stopwatch.seconds(), earlier.input_wait + loader.seconds_waited());
    saves = saves || report->has(StepFlag::save);
    stops = stops || report->has(StepFlag::stop);
  };

  for (std::int64_t step = first; step < plan.steps() && !stops; ++step) {
    timeline.before_step(step + 1);
    accounts.begin_step();
    std::optional<ProfileRange> range(std::in_place, device, "step");
    world.activity().start_step(step + 1);
    world.activity().enter("the input");
    data::Batch batch = loader.next();
    skipped.add(batch);
    accounts.add_batch(batch.size(), batch.seconds_reading);
    const bool is_whole = batch.global_size == plan.sampler.places(0).size;
    if (reading.skips_corrupt) recount(engine, batch);
    if (batch.global_size == 0) log.expect_no_loss(step + 1);
    passes.run(step, batch);
    if (step == first) report_attention(log.progress(), device);
    if (rate.flops_per_sample == 0 && batch.size() > 0)
      rate.flops_per_sample = (device.compute_stream().flops() - earlier_flops) / static_cast<double>(batch.size());

    if (checkpointer.is_saving()) {
      const comm::Phase pass = engine.clock().enter(comm::Phase::checkpoint);
      checkpointer.before_update();
      engine.clock().enter(pass);
    }
    if (checkpointer.asks_for_one()) optimizer.raise(StepFlag::save);
    if (stop_requests.is_raised(times.recent_seconds_per_step(), checkpointer.seconds_per_save()))
      optimizer.raise(StepFlag::stop);
    const std::optional<optim::StepReport> before = optimizer.step(plan.schedule.rate_at(step));
    times.add(stopwatch.lap(), batch.global_size, is_whole);
    take(before);
    range.reset();
    if (is_last && is_last(step + 1, times)) stops = true;

    if (!saves && !stops && !checkpointer.is_due_after(step + 1) && step + 1 < plan.steps()) continue;
    take(optimizer.finish());  // It compares the replicas too, so that no drifted weights are saved.
    if (!options.checkpoints.is_off) engine.clock().enter(comm::Phase::checkpoint);
    checkpointer.save(own_totals());
    saves = false;
  }
  const RunTotals totals = own_totals();
  accounts.close(measurement);
  timeline.finish();
  return reduce_totals(world, totals);
}

}  // namespace ringfuse::launch
