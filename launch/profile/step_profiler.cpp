#include <algorithm>
#include <cmath>
#include <utility>

#include <ringfuse/launch/profile/step_profiler.hpp>

namespace ringfuse::launch {
namespace {

/// A comparison wakes the engine, which can cost a rank with one core a millisecond.
constexpr std::int64_t longest_window = 2048;

/// A mark is recorded and read. The GPU's figure is a cautious guess.
double seconds_per_mark(const Device& device) { return device.kind() == "cpu" ? 0.1e-6 : 5e-6; }

}  // namespace

StepProfiler::StepProfiler(comm::Engine& engine, const comm::BucketPlan& plan, std::int64_t micro_batches)
    : engine_(engine), plan_(plan) {
  engine.clock().reserve(8 + plan.buckets().size() + 2 * std::min<std::int64_t>(micro_batches, 256));
}

void StepProfiler::begin_step() {
  // The sampled step moves through the stride, so that it does not keep step with the log or the epochs.
  const bool is_sampled = totals_.steps == 0 || (steps_ + steps_ / stride_ / stride_) % stride_ == 0;
  engine_.clock().begin_step(is_sampled);
  ++steps_;
  ++totals_.steps;
  if (++steps_in_window_ < window_ * stride_) return;
  engine_.clock().enter(comm::Phase::other);
  finish_comparison();
  start_comparison();
  engine_.clock().enter(comm::Phase::input);
}

void StepProfiler::start_comparison() {
  const comm::StepClock::Reading reading = engine_.clock().take();
  // Until the comparison has ended, the whole exchange counts as waiting.
  constexpr std::array part_of_phase{StepPhase::input,   StepPhase::forward,   StepPhase::backward,
                                     StepPhase::waiting, StepPhase::optimizer, StepPhase::checkpoint,
                                     StepPhase::other};
  for (std::size_t phase = 0; phase < part_of_phase.size(); ++phase)
    totals_.seconds[part_of_phase[phase]] += reading.seconds[phase];
  totals_.unsampled_seconds += reading.seconds.back();
  totals_.sampled_steps += std::ssize(reading.exchanges);
  totals_.lead_times.resize(plan_.buckets().size());
  for (std::size_t bucket = 0; bucket < reading.lead_times.size(); ++bucket)
    totals_.lead_times.at(bucket) += reading.lead_times[bucket];

  const auto per = [](double amount, std::int64_t steps) {
    return amount / static_cast<double>(std::max<std::int64_t>(steps, 1));
  };
  const double step = per(std::accumulate(reading.seconds.begin(), reading.seconds.end(), 1e-9), steps_in_window_);
  const double cost =
      per(static_cast<double>(reading.marks) * seconds_per_mark(engine_.device()), std::ssize(reading.exchanges));
  std::vector<double> values = reading.exchanges;
  values.push_back(-std::min(1000.0, cost / (0.003 * step)));  // The stride; all take the largest.
  const Tensor least =
      Tensor::from_bytes(engine_.host(), {std::ssize(values)}, DType::fp64, std::as_bytes(std::span(values)));
  comparison_ = comm::all_reduce(engine_, "(step accounts)", least, {.op = comm::ReduceOp::min});
  steps_in_window_ = 0;
  window_ = std::min(2 * window_, longest_window);
}

void StepProfiler::finish_comparison() {
  if (!comparison_) return;
  const Tensor least = std::exchange(comparison_, std::nullopt)->wait();
  const std::span values(least.data<double>(), least.size());
  const double exposed = std::accumulate(values.begin(), values.end() - 1, 0.0);
  totals_.seconds[StepPhase::communication] += exposed;
  totals_.seconds[StepPhase::waiting] -= exposed;
  stride_ = std::max<std::int64_t>(1, std::llround(std::ceil(-values.back())));
}

void StepProfiler::close(Measurement& measurement) {
  comm::World& world = engine_.world();
  {
    const comm::Activity::Scope waiting = world.activity().wait_for_device();
    engine_.clock().stop();
  }
  finish_comparison();
  start_comparison();
  finish_comparison();
  Totals totals = std::exchange(totals_, {});
  measurement.steps = totals.steps;
  if (totals.steps == 0) return;

  const auto steps = static_cast<double>(totals.steps);
  const double saving = std::exchange(totals.seconds[StepPhase::checkpoint], 0);
  const double stretch = 1 + totals.unsampled_seconds / totals.seconds.sum();
  for (double& seconds : totals.seconds.values) seconds = std::max(seconds, 0.0) * stretch / steps;
  totals.seconds[StepPhase::checkpoint] = saving / steps;
  const std::vector<StepBreakdown> seconds = world.all_gather(totals.seconds);
  const std::vector<std::int64_t> samples = world.all_gather(totals.samples);
  const std::vector<double> reading = world.all_gather(totals.seconds_reading / steps);
  measurement.ranks.clear();
  for (int rank = 0; rank < world.size(); ++rank)
    measurement.ranks.push_back(
        {world.host_of(rank), static_cast<double>(samples[rank]) / steps, seconds[rank], reading[rank]});
  measurement.buckets.clear();
  for (std::size_t bucket = 0; bucket < totals.lead_times.size(); ++bucket) {
    measurement.buckets.push_back({plan_.buckets()[bucket].elements.size * size_of(plan_.options().wire),
                                   totals.lead_times[bucket] / static_cast<double>(totals.sampled_steps)});
  }
}

}  // namespace ringfuse::launch
