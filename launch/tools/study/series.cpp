#include <algorithm>
#include <map>

#include <ringfuse/launch/tools/study/series.hpp>

namespace ringfuse::launch {
namespace {

const Measurement* find_median_run(const std::vector<Measurement>& runs) {
  std::vector<const Measurement*> sorted(runs.size());
  std::ranges::transform(runs, sorted.begin(), [](const Measurement& run) { return &run; });
  std::ranges::sort(sorted, {}, &Measurement::samples_per_s);
  return sorted.empty() ? nullptr : sorted[(sorted.size() - 1) / 2];
}

double samples_per_rank(const Measurement& run) {
  return run.samples_per_step() / static_cast<double>(run.ranks.size());
}

void compare_with_baseline(ResultRow& row, const Measurement& baseline) {
  const auto efficiency_of = [&](const Measurement& run) {
    return samples_per_rank(run) / run.step_seconds() / (samples_per_rank(baseline) / baseline.step_seconds());
  };
  row.speedup = row.median_run->samples_per_s() / baseline.samples_per_s();
  row.efficiency = row.min_efficiency = row.max_efficiency = efficiency_of(*row.median_run);
  for (const Measurement& run : row.point->runs) {
    row.min_efficiency = std::min(row.min_efficiency, efficiency_of(run));
    row.max_efficiency = std::max(row.max_efficiency, efficiency_of(run));
  }
  // With ideal scaling, every phase takes as long per sample of a rank as at the baseline.
  const StepBreakdown ours = row.median_run->mean();
  const StepBreakdown theirs = baseline.mean();
  const double work = samples_per_rank(*row.median_run) / samples_per_rank(baseline);
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase)
    row.lost.values[phase] = (ours.values[phase] - work * theirs.values[phase]) / ours.sum();
}

}  // namespace

std::string ResultRow::status() const {
  if (median_run == nullptr) return !point->job.empty() ? "queued" : point->failure.empty() ? "missing" : "failed";
  return is_oversubscribed() ? "oversubscribed" : "measured";
}

double ResultRow::rank_hours_per_million_samples() const {
  return static_cast<double>(point->ranks) * 1e6 / median_run->samples_per_s() / 3600;
}

const ResultRow* Series::baseline() const {
  const auto found = std::ranges::find_if(rows, [](const ResultRow& row) { return row.median_run != nullptr; });
  return found != rows.end() ? &*found : nullptr;
}

const ResultRow* Series::largest() const {
  const ResultRow* any = baseline();
  const ResultRow* not_oversubscribed = nullptr;
  for (const ResultRow& row : rows) {
    if (row.median_run == nullptr || &row == baseline()) continue;
    any = &row;
    if (!row.is_oversubscribed()) not_oversubscribed = &row;
  }
  return not_oversubscribed != nullptr ? not_oversubscribed : any;
}

std::vector<Series> series_of(const Study& study) {
  std::vector<Series> all;
  for (const std::string& scaling : study.scalings) {
    for (const Point& point : study.points) {
      if (point.global_batch != study.global_batch_for(scaling, point.ranks)) continue;
      auto own = std::ranges::find_if(
          all, [&](const Series& each) { return each.scaling == scaling && each.setting == point.setting; });
      if (own == all.end()) own = all.insert(own, {scaling, point.setting});
      own->rows.push_back({&point, find_median_run(point.runs)});
    }
  }
  for (Series& series : all) {
    std::ranges::sort(series.rows, {}, [](const ResultRow& row) { return row.point->ranks; });
    for (ResultRow& row : series.rows) {
      if (row.median_run != nullptr) compare_with_baseline(row, *series.baseline()->median_run);
    }
  }
  return all;
}

Ranking rank_settings(const std::vector<Series>& all, const std::string& scaling) {
  std::map<std::int64_t, Ranking> by_ranks;
  for (const Series& series : all) {
    if (series.scaling != scaling || series.largest() == nullptr) continue;
    for (const ResultRow& row : series.rows) {
      if (row.median_run == nullptr || row.point->ranks > series.largest()->point->ranks) continue;
      Ranking& ranking = by_ranks[row.point->ranks];
      ranking.ranks = row.point->ranks;
      ranking.entries.emplace_back(&series, &row);
    }
  }
  Ranking chosen;
  for (const auto& [ranks, ranking] : by_ranks) {
    if (2 * ranking.entries.size() > chosen.entries.size()) chosen = ranking;
  }
  std::ranges::sort(chosen.entries, std::greater(),
                    [](const auto& place) { return place.second->median_run->samples_per_s(); });
  return chosen;
}

double rank_hours_spent(const Study& study) {
  double seconds = 0;
  for (const Point& point : study.points) {
    for (const Measurement& run : point.runs) seconds += static_cast<double>(point.ranks) * run.job_seconds;
  }
  return seconds / 3600;
}

}  // namespace ringfuse::launch
