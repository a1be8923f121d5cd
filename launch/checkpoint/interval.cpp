#include <algorithm>
#include <cmath>

#include <ringfuse/launch/checkpoint/interval.hpp>

namespace ringfuse::launch {

double estimate_failure_interval(std::int64_t failures, double seconds, bool restarts) {
  constexpr double hour = 3600;
  if (failures == 0) return (restarts ? hour : 24 * hour) + seconds;
  return std::max(seconds / static_cast<double>(failures), 30.0);
}

double optimal_checkpoint_interval(SaveTimes save, double failure_interval) {
  // A write in the background takes memory bandwidth and cores from the steps, and any save drains the pipeline.
  const double cost = std::max({save.waiting, save.writing / 10, 0.02});
  const double ratio = cost / (2 * failure_interval);
  const double interval = ratio >= 1
                              ? failure_interval
                              : std::sqrt(2 * cost * failure_interval) * (1 + std::sqrt(ratio) / 3 + ratio / 9) - cost;
  return std::max(interval, 2 * (save.writing - save.waiting));
}

}  // namespace ringfuse::launch
