#include <algorithm>

#include <ringfuse/launch/tally.hpp>

namespace ringfuse::launch {

Tally pool_tallies(comm::World& world, const Tally& own) {
  const std::vector<Tally> all = world.all_gather(own);
  Tally pooled = all.front();
  for (const Tally& other : std::span(all).subspan(1)) {
    pooled.input_wait = std::max(pooled.input_wait, other.input_wait);
    pooled.activation_bytes = std::max(pooled.activation_bytes, other.activation_bytes);
    pooled.samples_per_s = std::min(pooled.samples_per_s, other.samples_per_s);
    pooled.skipped_samples += other.skipped_samples;
  }
  return pooled;
}

}  // namespace ringfuse::launch
