#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/comm/engine/collectives.hpp>
#include <ringfuse/comm/recording/link_probe.hpp>
#include <ringfuse/core/stopwatch.hpp>

namespace ringfuse::comm {
namespace {

/// Collective. The slowest rank's time for each of `count` all-reduces in a row. They share one negotiation, and keep
/// the links busy as a step's buckets do.
double time_in_a_row(Engine& engine, const Tensor& values, DType wire, int count) {
  barrier(engine);
  const Stopwatch stopwatch;
  std::vector<Handle> handles;
  handles.reserve(count);
  for (int each = 0; each < count; ++each)
    handles.push_back(
        all_reduce(engine, fmt::format("(timing {})", each), values, {.wire = wire, .travels_alone = true}));
  for (const Handle& handle : handles) handle.wait();
  {
    const Activity::Scope waiting = engine.world().activity().wait_for_device();
    values.stream().synchronize();
  }
  return std::ranges::max(engine.world().all_gather(stopwatch.seconds())) / count;
}

}  // namespace

std::vector<AllReduceTiming> time_all_reduces(Engine& engine, DType wire, std::int64_t step_bytes, double seconds) {
  std::vector<AllReduceTiming> timings;
  if (engine.world().size() == 1) return timings;
  Device& device = engine.gpu() != nullptr ? *engine.gpu() : engine.host();
  const std::int64_t max_bytes = std::clamp<std::int64_t>(step_bytes, 4 << 20, 64 << 20);
  for (std::int64_t bytes = 256; bytes <= max_bytes && (timings.empty() || timings.back().seconds < 0.04); bytes *= 4) {
    const Tensor values = Tensor::zeros(device, {bytes / size_of(wire)});
    const int count = bytes <= 64 << 10 ? 8 : 2;
    time_in_a_row(engine, values, wire, 1);
    std::vector<double> times;
    double total = 0;
    while (times.size() < 3 || (total < seconds && times.size() < 100))
      total += count * times.emplace_back(time_in_a_row(engine, values, wire, count));
    std::ranges::sort(times);
    timings.push_back({bytes, times[(times.size() - 1) / 2]});
  }
  return timings;
}

}  // namespace ringfuse::comm
