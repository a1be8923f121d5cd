#include <algorithm>

#include <ringfuse/launch/checkpoint/run_totals.hpp>

namespace ringfuse::launch {

RunTotals reduce_totals(comm::World& world, const RunTotals& own) {
  const std::vector<RunTotals> all = world.all_gather(own);
  RunTotals reduced = all.front();
  for (const RunTotals& other : std::span(all).subspan(1)) {
    reduced.input_wait = std::max(reduced.input_wait, other.input_wait);
    reduced.activation_bytes = std::max(reduced.activation_bytes, other.activation_bytes);
    reduced.samples_per_s = std::min(reduced.samples_per_s, other.samples_per_s);
    reduced.skipped_samples += other.skipped_samples;
  }
  return reduced;
}

}  // namespace ringfuse::launch
