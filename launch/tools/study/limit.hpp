#pragma once

#include <span>
#include <string>

#include <ringfuse/launch/tools/study/series.hpp>

namespace ringfuse::launch {

/// What holds a job back most.
struct Limit {
  /// "none", "input", "slow rank", "uneven batch", "communication", "jitter", "computation", "optimizer", "checkpoint"
  /// or "oversubscription".
  std::string kind = "none";
  std::string host;  ///< If one is to blame.
  double share = 0;  ///< Of the step.
  std::string cause;
  std::string advice;
};

/// Below this share of a step, nothing is blamed.
inline constexpr double least_blamed_share = 0.1;

/// A rank is blamed only if it is slow in all `repeats`. `lost` is against a smaller job, or all zero without one.
Limit find_limit(const Measurement& typical, std::span<const Measurement> repeats, const StepBreakdown& lost);

/// A rank's forward and backward passes, over the median rank's.
double slowness_of(const Measurement& run, std::size_t rank);

}  // namespace ringfuse::launch
