#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/study.hpp>

// A study's points as curves. All of it points into the study.

namespace ringfuse::launch {

struct Row {
  const Point* point = nullptr;
  const Measurement* typical = nullptr;  ///< The run of median speed. If null, the figures below are not set.
  double speedup = 0;                    ///< Over the series' base.
  double efficiency = 0;
  double least_efficiency = 0;  ///< Of the slowest repeat; the next is of the fastest.
  double most_efficiency = 0;
  StepBreakdown lost;  ///< The share of the step that each part takes beyond its ideal. They add up to 1 - efficiency.

  bool is_oversubscribed() const { return typical != nullptr && typical->is_oversubscribed; }

  /// "measured", "oversubscribed", "failed", "queued" or "missing".
  std::string status() const;
  double rank_hours_per_million_samples() const;
};

struct Series {
  std::string scaling;
  Setting setting;
  std::vector<Row> rows;  ///< By rising rank count.

  /// The smallest that is measured; null if none is, as for the next.
  const Row* base() const;

  /// The largest measured one. Oversubscribed ones count only if there is nothing else beyond the base.
  const Row* largest() const;
};

std::vector<Series> series_of(const Study& study);

/// Of the series of one scaling, the fastest first, at the largest rank count that most have measured.
struct Ranking {
  std::int64_t ranks = 0;
  std::vector<std::pair<const Series*, const Row*>> places;
};

Ranking rank_settings(const std::vector<Series>& all, const std::string& scaling);

/// That all of a study's runs have taken.
double rank_hours_spent(const Study& study);

}  // namespace ringfuse::launch
