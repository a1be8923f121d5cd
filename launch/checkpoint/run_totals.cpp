#include <algorithm>

#include <ringfuse/launch/checkpoint/run_totals.hpp>

namespace ringfuse::launch {

RunTotals reduce_totals(comm::World& world, const RunTotals& own) {
  const std::vector<RunTotals> all = world.all_gather(own);
  RunTotals pooled = all.front();
  for (const RunTotals& other : std::span(all).subspan(1)) {
    pooled.input_wait = std::max(pooled.input_wait, other.input_wait);
    pooled.activation_bytes = std::max(pooled.activation_bytes, other.activation_bytes);
    pooled.samples_per_s = std::min(pooled.samples_per_s, other.samples_per_s);
    pooled.skipped_samples += other.skipped_samples;
  }
  return pooled;
}

}  // namespace ringfuse::launch
