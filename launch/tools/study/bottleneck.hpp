#pragma once

#include <span>
#include <string>

#include <ringfuse/launch/tools/study/series.hpp>

namespace ringfuse::launch {

/// The cause that takes the largest share of a job's step time. docs/scaling.md gives the evidence for each kind.
struct Bottleneck {
  /// "none", "shared cores", "input", "slow rank", "uneven batch", "communication", "small batch", "jitter",
  /// "computation", "checkpoint" or "oversubscription".
  std::string kind = "none";
  std::string host;  ///< Set if a single host is the cause.
  double share = 0;  ///< The fraction of the step time.
  std::string cause;
  std::string advice;

  /// A sentence that names the cause, or says that there is none.
  std::string describe() const;
};

/// What a study knows besides the run itself.
struct ScalingEvidence {
  StepBreakdown lost{};             ///< The efficiency loss against the baseline.
  double batch_ratio = 1;           ///< The per-rank batch over the baseline's.
  const ResultRow* weak = nullptr;  ///< For strong scaling: the same size in weak scaling, if that was measured.
  bool is_command = false;          ///< The job has its own flags, so the advice names none of `train`.
};

/// A rank counts as slow only if it is slow in all `repeats`.
Bottleneck find_bottleneck(const Measurement& median_run, std::span<const Measurement> repeats,
                           const ScalingEvidence& evidence);

}  // namespace ringfuse::launch
