#pragma once

#include <ringfuse/core/data/datasets/statistics.hpp>
#include <ringfuse/core/data/field_spec.hpp>
#include <ringfuse/core/data/rank_group.hpp>

namespace ringfuse::data {

/// The values of one channel.
struct FieldChannel {
  ChannelStats stats;  ///< Without the missing values.
  std::int64_t known = 0;
  std::int64_t missing = 0;

  static auto fields(auto& self) { return std::tie(self.stats, self.known, self.missing); }
};

/// What some samples from all over a split show.
struct FieldSummary {
  std::vector<FieldChannel> inputs;
  std::vector<FieldChannel> targets;  ///< Empty unless they are fields, and are read.
  std::int64_t samples = 0;           ///< How many were read.
  std::string fingerprint{};

  static auto fields(auto& self) { return std::tie(self.inputs, self.targets, self.samples, self.fingerprint); }
};

/// Collective. Reads about `max_values` values, but at least 8 samples. The ranks share the work, and the result has
/// the same bits however many they are. Throws InputError.
FieldSummary summarize_fields(RankGroup& group, const Samples& samples, const FieldSpec& spec, std::int64_t max_values);

}  // namespace ringfuse::data
