#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ringfuse/launch/tools/study/study.hpp>

// A study's points, grouped into scaling curves. These types point into the study, which must outlive them.

namespace ringfuse::launch {

struct Interval {
  double low = 0;
  double high = 0;
};

/// Half the width of the 95% confidence interval for the mean of the runs' log throughputs, less that of `others`.
/// Nothing if either has only one run.
std::optional<double> log_half_width(std::span<const Measurement> runs, std::span<const Measurement> others = {});

/// The rank that waited longest for a core that another program had, if that took a tenth of the time.
std::optional<std::size_t> find_shared_core(const Measurement& run);

/// A point with its figures against the baseline: one row of the results table.
struct ResultRow {
  const Point* point = nullptr;
  const Measurement* median_run = nullptr;  ///< By throughput. If null, the figures below are not set.
  double speedup = 0;                       ///< Over the baseline.
  double efficiency = 0;
  double min_efficiency = 0;  ///< Of the slowest repeat.
  double max_efficiency = 0;  ///< Of the fastest repeat.
  StepBreakdown lost;         ///< The efficiency lost in each phase. The values add up to 1 - efficiency.
  std::optional<Interval> efficiency_interval{};  ///< At 95%. The baseline has none, nor has a single run.
  double batch_ratio = 1;                         ///< The per-rank batch over the baseline's.
  bool is_of_command = false;

  bool is_oversubscribed() const { return median_run != nullptr && median_run->is_oversubscribed; }
  bool has_shared_cores() const { return median_run != nullptr && find_shared_core(*median_run); }

  /// Whether it was measured, with its cores and GPUs to itself.
  bool is_undisturbed() const { return median_run != nullptr && !is_oversubscribed() && !has_shared_cores(); }

  std::optional<Interval> speedup_interval() const;

  /// The one that was asked for, or a command's own; 0 if that is not known yet.
  std::int64_t global_batch() const;

  /// "measured", "oversubscribed", "failed", "queued" or "missing".
  std::string status() const;
  double rank_hours_per_million_samples() const;
  double hours_for(double samples) const { return samples / median_run->samples_per_s() / 3600; }
  double node_hours_for(double samples) const { return hours_for(samples) * static_cast<double>(median_run->nodes); }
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
