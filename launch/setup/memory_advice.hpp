#pragma once

#include <optional>
#include <string>

#include <ringfuse/launch/setup/memory_estimate.hpp>

namespace ringfuse::launch {

/// As in "312 MiB" and "74.2 GiB".
std::string format_memory(std::int64_t bytes);

struct MemoryAdvice {
  MemorySettings settings;
  std::int64_t bytes = 0;  ///< What a rank then needs.

  /// As in "--zero 3 --accumulate 4".
  std::string flags() const;
};

/// The settings that cost least time among those with which a rank needs at most `memory`. They have the estimator's
/// rank count if any such fit, else the fewest ranks of its doublings. The global batch stays.
std::optional<MemoryAdvice> cheapest_settings(const MemoryEstimator& estimator, std::int64_t memory);

/// The result of `cheapest_settings` as a sentence, without a full stop.
std::string describe_advice(const MemoryEstimator& estimator, std::int64_t memory,
                            const std::optional<MemoryAdvice>& advice);

/// Call it before the model is built. It has the device's error for running out of memory give the cheapest settings.
/// Linux kills a process instead of refusing it memory, so it throws that error now if the ranks on this node clearly
/// need more than they can get.
void watch_memory(Device& device, const RunConfig& config, const Workload& workload, int ranks, int local_ranks);

}  // namespace ringfuse::launch
