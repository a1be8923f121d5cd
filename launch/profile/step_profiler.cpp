#include <algorithm>
#include <cmath>
#include <utility>

#include <ringfuse/launch/profile/step_profiler.hpp>

namespace ringfuse::launch {
namespace {

/// Each window's all-reduce wakes the engine, which can cost a rank with one core a millisecond.
constexpr std::int64_t longest_window = 2048;

/// The cost of recording and reading one of the clock's events. The GPU's is a cautious guess.
double seconds_per_mark(const Device& device) { return device.kind() == "cpu" ? 0.1e-6 : 5e-6; }

}  // namespace

StepProfiler::StepProfiler(comm::Engine& engine, const comm::BucketPlan& plan, std::int64_t micro_batches)
    : engine_(engine), plan_(plan) {
  engine.clock().reserve(8 + plan.buckets().size() + 2 * std::min<std::int64_t>(micro_batches, 256));
}

void StepProfiler::begin_step() {
  // The sampled step's place in the stride drifts, so that it does not alias with logging or epochs.
  const bool is_sampled = totals_.steps == 0 || (steps_ + steps_ / stride_ / stride_) % stride_ == 0;
  engine_.clock().begin_step(is_sampled);
  ++steps_;
  ++totals_.steps;
  if (++steps_in_window_ < window_ * stride_) return;
  engine_.clock().enter(comm::Phase::other);
  finish_reduction();
  start_reduction();
  engine_.clock().enter(comm::Phase::input);
}

void StepProfiler::start_reduction() {
  const comm::StepClock::Reading reading = engine_.clock().take();
  // Until the reduction has ended, the whole exchange counts as waiting.
  constexpr std::array step_phases{StepPhase::input,     StepPhase::forward,    StepPhase::backward, StepPhase::waiting,
                                   StepPhase::optimizer, StepPhase::checkpoint, StepPhase::other};
  for (std::size_t phase = 0; phase < step_phases.size(); ++phase)
    totals_.seconds[step_phases[phase]] += reading.seconds[phase];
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
  values.push_back(-std::min(1000.0, cost / (0.003 * step)));  // The stride, negated to get the largest.
  const Tensor minima =
      Tensor::from_bytes(engine_.host(), {std::ssize(values)}, DType::fp64, std::as_bytes(std::span(values)));
  reduction_ = comm::all_reduce(engine_, "(step-time breakdown)", minima, {.op = comm::ReduceOp::min});
  steps_in_window_ = 0;
  window_ = std::min(2 * window_, longest_window);
}

void StepProfiler::finish_reduction() {
  if (!reduction_) return;
  const Tensor minima = std::exchange(reduction_, std::nullopt)->wait();
  const std::span values(minima.data<double>(), minima.size());
  const double non_overlapped = std::accumulate(values.begin(), values.end() - 1, 0.0);
  totals_.seconds[StepPhase::communication] += non_overlapped;
  totals_.seconds[StepPhase::waiting] -= non_overlapped;
  stride_ = std::max<std::int64_t>(1, std::llround(std::ceil(-values.back())));
}

void StepProfiler::close(Measurement& measurement) {
  comm::World& world = engine_.world();
  {
    const comm::Activity::Scope waiting = world.activity().wait_for_device();
    engine_.clock().stop();
  }
  finish_reduction();
  start_reduction();
  finish_reduction();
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
