#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/profile/measurement.hpp>

namespace ringfuse::launch {

/// A timeline as read from its file. Times are in seconds.
struct StoredTimeline {
  struct Span {
    std::int64_t step = 0;
    double begin = 0;
    double seconds = 0;
    StepPhase phase = StepPhase::other;  ///< Of a collective, `communication`.
  };

  struct Rank {
    std::string name;  ///< As in "rank 3 on node17".
    std::vector<Span> phases;
    std::vector<Span> collectives;
  };

  struct CollectiveTotals {
    std::int64_t calls = 0;
    double bytes = 0;
    double seconds = 0;
  };

  /// The steps that every rank has whole, without the warm-up if enough others remain.
  std::vector<std::int64_t> whole_steps() const;

  /// The mean of those steps on each rank; nothing if there are none.
  std::optional<Measurement> breakdown() const;

  std::map<std::int64_t, Rank> ranks;
  std::map<std::string, CollectiveTotals> collectives;  ///< The lowest rank's, by kind.
};

/// Throws InputError.
StoredTimeline read_timeline(const std::filesystem::path& path);

}  // namespace ringfuse::launch
