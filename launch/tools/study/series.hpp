#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/study.hpp>

// A study's points, grouped into scaling curves. These types point into the study, which must outlive them.

namespace ringfuse::launch {

/// A point with its figures against the baseline: one row of the results table.
struct ResultRow {
  const Point* point = nullptr;
  const Measurement* median_run = nullptr;  ///< By throughput. If null, the figures below are not set.
  double speedup = 0;                       ///< Over the baseline.
  double efficiency = 0;
  double min_efficiency = 0;  ///< Of the slowest repeat.
  double max_efficiency = 0;  ///< Of the fastest repeat.
  StepBreakdown lost;         ///< The efficiency lost in each phase. The values add up to 1 - efficiency.

  bool is_oversubscribed() const { return median_run != nullptr && median_run->is_oversubscribed; }

  /// "measured", "oversubscribed", "failed", "queued" or "missing".
  std::string status() const;
  double rank_hours_per_million_samples() const;
};

/// The points of one scaling mode and one setting.
struct Series {
  std::string scaling;
  Setting setting;
  std::vector<ResultRow> rows;  ///< By ascending rank count.

  /// The smallest measured point; null if there is none.
  const ResultRow* baseline() const;

  /// The largest measured point, or null. Oversubscribed points count only if no other is larger than the baseline.
  const ResultRow* largest() const;
};

std::vector<Series> series_of(const Study& study);

/// The series of one scaling mode, fastest first, at the largest rank count that most of them have measured.
struct Ranking {
  std::int64_t ranks = 0;
  std::vector<std::pair<const Series*, const ResultRow*>> entries;
};

Ranking rank_settings(const std::vector<Series>& all, const std::string& scaling);

/// The total over all of a study's runs.
double rank_hours_spent(const Study& study);

}  // namespace ringfuse::launch
