#pragma once

#include <ringfuse/core/data/datasets/statistics.hpp>
#include <ringfuse/core/data/datasets/stored_splits.hpp>

namespace ringfuse::data {

/// What a pass over all targets of a split finds.
struct TargetSummary {
  std::vector<ChannelStats> stats;    ///< Of each target, without its missing values.
  std::vector<std::int64_t> known;    ///< How many samples have each target.
  std::vector<std::int32_t> missing;  ///< How many targets each sample lacks; empty if none lacks any.
  std::string fingerprint;

  static auto fields(auto& self) { return std::tie(self.stats, self.known, self.missing, self.fingerprint); }
};

/// Collective. Rank 0 reads the targets, so the result does not depend on the number of ranks. Throws InputError.
TargetSummary summarize_targets(RankGroup& group, const Samples& samples);

/// The targets that the weights predict. Another program's weights give `names`' targets in the data's units. The
/// result is empty if there are no weights, or their last layer is replaced. Throws InputError if `names` are not as
/// many as the weights' outputs.
TargetSpec targets_of_weights(const OpenContext& context, const std::vector<std::string>& names);

/// Standardises each target by its mean and standard deviation. A constant one gets a warning.
TargetSpec standardize_targets(OpenContext& context, const TargetSummary& training);

/// Matches what instruments, loggers and NetCDF write for a missing value.
bool is_fill_value(double x);

/// Throws InputError for a far outlier, which would flatten all other values once they are standardised. `what` is as
/// in `the target "flow"`.
void require_no_far_value(const SampleLocator& location, const ChannelStats& values, const std::string& what,
                          bool is_trained_on);

/// How `check_targets` treats a split.
struct TargetUse {
  bool is_trained_on = false;
  bool accepts_outliers = false;
  DType output_type = DType::fp32;
};

/// Throws InputError for a target without values, a value that the model's output cannot reach, or one that seems to
/// stand for a missing one.
void check_targets(OpenContext& context, const Samples& samples, const TargetSummary& summary, const TargetSpec& spec,
                   const TargetUse& use);

}  // namespace ringfuse::data
