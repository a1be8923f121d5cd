#include <algorithm>
#include <cmath>
#include <utility>

#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/recording/step_profiler.hpp>
#include <ringfuse/core/machine.hpp>

namespace ringfuse::comm {
namespace {

/// Each window's all-reduce wakes the engine, which can cost a rank with one core a millisecond.
constexpr std::int64_t longest_window = 2048;

/// The cost of recording and reading one of the clock's events. The GPU's is a cautious guess.
double seconds_per_mark(const Device& device) { return device.kind() == "cpu" ? 0.2e-6 : 5e-6; }

double stride_for(double cost, double step_seconds) { return std::min(1000.0, cost / (0.003 * step_seconds)); }

}  // namespace

StepProfiler::StepProfiler(Engine& engine, const BucketPlan* plan, std::int64_t micro_batches)
    : engine_(engine), plan_(plan), seconds_per_mark_(seconds_per_mark(engine.device())) {
  engine.clock().reserve(8 + (plan != nullptr ? plan->buckets().size() : 0) +
                         2 * std::min<std::int64_t>(micro_batches, 256));
}

void StepProfiler::begin_step(Phase first) {
  if (totals_.steps == 0) {
    const CoreWait& wait = cores_.emplace().wait();
    engine_.clock().split_core_wait(is_for_study_ ? &wait : nullptr);
  }
  // The sampled step's place in the stride drifts, so that it does not alias with logging or epochs.
  const bool is_sampled = totals_.steps == 0 || (steps_ + steps_ / stride_ / stride_) % stride_ == 0;
  engine_.clock().begin_step(is_sampled, first);
  ++steps_;
  ++totals_.steps;
  if (++steps_in_window_ < window_ * stride_ || is_for_study_) return;
  engine_.clock().enter(Phase::other);
  finish_reduction();
  start_reduction();
  engine_.clock().enter(first);
}

void StepProfiler::fit_stride(double step_seconds) {
  const double stride =
      std::ranges::max(engine_.world().all_gather(stride_for(seconds_per_sampled_step_, step_seconds)));
  stride_ = std::max<std::int64_t>(1, std::llround(std::ceil(stride)));
  steps_ = 0;
}

void StepProfiler::abandon_step() {
  engine_.clock().stop_before_step();
  totals_.steps = std::max<std::int64_t>(totals_.steps - 1, 0);
}

void StepProfiler::start_reduction() {
  const StepClock::Reading reading = engine_.clock().take();
  // Until the reduction has ended, the whole exchange counts as waiting.
  constexpr std::array step_phases{StepPhase::input,     StepPhase::forward,    StepPhase::backward, StepPhase::waiting,
                                   StepPhase::optimizer, StepPhase::checkpoint, StepPhase::other};
  for (std::size_t phase = 0; phase < step_phases.size(); ++phase)
    totals_.seconds[step_phases[phase]] += reading.seconds[phase];
  totals_.unsampled_seconds += reading.seconds.back();
  totals_.sampled_steps += std::ssize(reading.exchanges);
  totals_.core_wait_in_exchange += reading.core_wait_in_exchange;
  totals_.lead_times.resize(plan_ != nullptr ? plan_->buckets().size() : 0);
  for (std::size_t bucket = 0; bucket < reading.lead_times.size(); ++bucket)
    totals_.lead_times.at(bucket) += reading.lead_times[bucket];

  const auto per = [](double amount, std::int64_t steps) {
    return amount / static_cast<double>(std::max<std::int64_t>(steps, 1));
  };
  const double step = per(std::accumulate(reading.seconds.begin(), reading.seconds.end(), 1e-9), steps_in_window_);
  seconds_per_sampled_step_ =
      per(static_cast<double>(reading.marks) * seconds_per_mark_, std::ssize(reading.exchanges));
  std::vector<double> values = reading.exchanges;
  if (is_for_study_) values.resize(std::ranges::min(engine_.world().all_gather(values.size())));
  values.push_back(-stride_for(seconds_per_sampled_step_, step));  // The stride, negated to get the largest.
  const Tensor minima =
      Tensor::from_bytes(engine_.host(), {std::ssize(values)}, DType::fp64, std::as_bytes(std::span(values)));
  reduction_ = all_reduce(engine_, "(step-time breakdown)", minima, {.op = ReduceOp::min});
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
  World& world = engine_.world();
  {
    const Activity::Scope waiting = world.activity().wait_for_device();
    engine_.clock().stop();
  }
  finish_reduction();
  start_reduction();
  finish_reduction();
  Totals totals = std::exchange(totals_, {});
  measurement.steps = is_for_study_ ? std::ranges::min(world.all_gather(totals.steps)) : totals.steps;
  if (measurement.steps == 0) return;

  const auto steps = static_cast<double>(totals.steps);
  const double saving = std::exchange(totals.seconds[StepPhase::checkpoint], 0);
  const double stretch = 1 + totals.unsampled_seconds / totals.seconds.sum();
  for (double& seconds : totals.seconds.values) seconds = std::max(seconds, 0.0) * stretch / steps;
  totals.seconds[StepPhase::checkpoint] = saving / steps;
  const std::vector<StepBreakdown> seconds = world.all_gather(totals.seconds);
  const std::vector<double> samples = world.all_gather(static_cast<double>(totals.samples) / steps);
  const std::vector<double> reading = world.all_gather(totals.seconds_reading / steps);
  const std::vector<std::int64_t> peak_rss = world.all_gather(process_bytes("VmHWM"));
  std::vector<CoreUse> cores = cores_.value().read(world, stretch * totals.core_wait_in_exchange);
  for (CoreUse& each : cores) each.wait_computing = is_for_study_ ? each.wait_computing : 0;
  measurement.ranks.clear();
  for (int rank = 0; rank < world.size(); ++rank)
    measurement.ranks.push_back(
        {world.host_of(rank), samples[rank], seconds[rank], reading[rank], peak_rss[rank], cores[rank]});
  measurement.counted_samples = measurement.samples_per_step();
  measurement.buckets.clear();
  for (std::size_t bucket = 0; bucket < totals.lead_times.size(); ++bucket) {
    measurement.buckets.push_back({plan_->buckets()[bucket].elements.size * size_of(plan_->options().wire),
                                   totals.lead_times[bucket] / static_cast<double>(totals.sampled_steps)});
  }
}

}  // namespace ringfuse::comm
