#pragma once

#include <span>
#include <string>

#include <ringfuse/launch/tools/study/series.hpp>

namespace ringfuse::launch {

/// The cause that takes the largest share of a job's step time. docs/scaling.md gives the evidence for each kind.
struct Bottleneck {
  /// "none", "input", "slow rank", "uneven batch", "communication", "jitter", "computation", "optimizer", "checkpoint"
  /// or "oversubscription".
  std::string kind = "none";
  std::string host;  ///< Set if a single host is the cause.
  double share = 0;  ///< The fraction of the step time.
  std::string cause;
  std::string advice;

  /// A sentence that names the cause, or says that there is none.
  std::string describe() const;
};

/// A rank counts as slow only if it is slow in all `repeats`. `lost` is the efficiency loss against the baseline, or
/// all zero without one.
Bottleneck find_bottleneck(const Measurement& median_run, std::span<const Measurement> repeats,
                           const StepBreakdown& lost);

}  // namespace ringfuse::launch
