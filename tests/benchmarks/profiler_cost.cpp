#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/comm/backends/mpi/session.hpp>
#include <ringfuse/comm/buckets/bucket_plan.hpp>
#include <ringfuse/comm/recording/step_profiler.hpp>
#include <ringfuse/core/cpu/device.hpp>
#include <ringfuse/core/stopwatch.hpp>

// Measures the overhead of the step-time breakdown. A real step varies by more than that, so each step here is a fixed
// chain of arithmetic, with the clock events of ten buckets.

namespace ringfuse {
namespace {

constexpr int steps_in_a_round = 2100;  // Enough for one all-reduce of the profiler's.
constexpr std::size_t buckets = 10;

void compute() {
  volatile double value = 2;
  for (int link = 0; link < 8000; ++link) value = std::sqrt(value + 1);
}

/// Without a profiler the clock is stopped, and its calls return at once.
double seconds_per_step(comm::Engine& engine, comm::StepProfiler* profiler) {
  engine.world().barrier();
  const Stopwatch stopwatch;
  for (int step = 0; step < steps_in_a_round; ++step) {
    if (profiler != nullptr) profiler->begin_step();
    for (const comm::Phase phase : {comm::Phase::forward, comm::Phase::backward}) engine.clock().enter(phase);
    for (std::size_t bucket = 1; bucket <= buckets; ++bucket) {
      compute();
      engine.clock().note_full_buckets(bucket);
    }
    engine.clock().enter(comm::Phase::exchange);
    engine.world().barrier();
    for (const comm::Phase phase : {comm::Phase::optimizer, comm::Phase::other}) engine.clock().enter(phase);
  }
  const double seconds = stopwatch.seconds() / steps_in_a_round;
  comm::Measurement unused;
  if (profiler != nullptr) profiler->close(unused);
  return seconds;
}

void measure(comm::World& world) {
  const auto device = cpu::make_device();
  comm::Engine engine(world, *device);
  const comm::BucketPlan plan(std::vector<comm::TensorSpec>(buckets, {"weight", {1}}), {.bucket_bytes = 0});
  comm::StepProfiler profiler(engine, &plan);
  std::vector<std::pair<double, double>> rounds(13);
  for (auto& [ratio, plain] : rounds) {
    plain = seconds_per_step(engine, nullptr);
    ratio = seconds_per_step(engine, &profiler) / plain;
  }
  std::ranges::sort(rounds);
  if (world.rank() == 0) {
    fmt::print("a step of {:.2f} ms takes {:.4f} times as long with the profiler (quartiles {:.4f} and {:.4f})\n",
               1000 * rounds[6].second, rounds[6].first, rounds[3].first, rounds[9].first);
  }
  barrier(engine);
}

}  // namespace
}  // namespace ringfuse

int main() try {
  ringfuse::comm::mpi::Session session;
  ringfuse::measure(session.world());
  session.finish();
} catch (const std::exception& error) {
  ringfuse::comm::mpi::print_on_standard_error(error.what());
  return 1;
}
