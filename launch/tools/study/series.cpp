#include <algorithm>
#include <map>

#include <ringfuse/launch/tools/study/series.hpp>

namespace ringfuse::launch {
namespace {

const Measurement* median_run(const std::vector<Measurement>& runs) {
  std::vector<const Measurement*> sorted(runs.size());
  std::ranges::transform(runs, sorted.begin(), [](const Measurement& run) { return &run; });
  std::ranges::sort(sorted, {}, &Measurement::samples_per_s);
  return sorted.empty() ? nullptr : sorted[(sorted.size() - 1) / 2];
}

double samples_per_rank(const Measurement& run) {
  return run.samples_per_step() / static_cast<double>(run.ranks.size());
}

void compare_with_base(Row& row, const Measurement& base) {
  const auto efficiency_of = [&](const Measurement& run) {
    return samples_per_rank(run) / run.step_seconds() / (samples_per_rank(base) / base.step_seconds());
  };
  row.speedup = row.typical->samples_per_s() / base.samples_per_s();
  row.efficiency = row.least_efficiency = row.most_efficiency = efficiency_of(*row.typical);
  for (const Measurement& run : row.point->runs) {
    row.least_efficiency = std::min(row.least_efficiency, efficiency_of(run));
    row.most_efficiency = std::max(row.most_efficiency, efficiency_of(run));
  }
  // Ideally every part takes as long for each of a rank's samples as it does at the base.
  const StepBreakdown ours = row.typical->mean();
  const StepBreakdown theirs = base.mean();
  const double work = samples_per_rank(*row.typical) / samples_per_rank(base);
  for (std::size_t part = 0; part < phase_names.size(); ++part)
    row.lost.values[part] = (ours.values[part] - work * theirs.values[part]) / ours.sum();
}

}  // namespace

std::string Row::status() const {
  if (typical == nullptr) return !point->job.empty() ? "queued" : point->failure.empty() ? "missing" : "failed";
  return is_oversubscribed() ? "oversubscribed" : "measured";
}

double Row::rank_hours_per_million_samples() const {
  return static_cast<double>(point->ranks) * 1e6 / typical->samples_per_s() / 3600;
}

const Row* Series::base() const {
  const auto found = std::ranges::find_if(rows, [](const Row& row) { return row.typical != nullptr; });
  return found != rows.end() ? &*found : nullptr;
}

const Row* Series::largest() const {
  const Row* any = base();
  const Row* fair = nullptr;
  for (const Row& row : rows) {
    if (row.typical == nullptr || &row == base()) continue;
    any = &row;
    if (!row.is_oversubscribed()) fair = &row;
  }
  return fair != nullptr ? fair : any;
}

std::vector<Series> series_of(const Study& study) {
  std::vector<Series> all;
  for (const std::string& scaling : study.scalings) {
    for (const Point& point : study.points) {
      if (point.global_batch != study.global_batch_for(scaling, point.ranks)) continue;
      auto own = std::ranges::find_if(
          all, [&](const Series& each) { return each.scaling == scaling && each.setting == point.setting; });
      if (own == all.end()) own = all.insert(own, {scaling, point.setting});
      own->rows.push_back({&point, median_run(point.runs)});
    }
  }
  for (Series& series : all) {
    std::ranges::sort(series.rows, {}, [](const Row& row) { return row.point->ranks; });
    for (Row& row : series.rows) {
      if (row.typical != nullptr) compare_with_base(row, *series.base()->typical);
    }
  }
  return all;
}

Ranking rank_settings(const std::vector<Series>& all, const std::string& scaling) {
  std::map<std::int64_t, Ranking> by_ranks;
  for (const Series& series : all) {
    if (series.scaling != scaling || series.largest() == nullptr) continue;
    for (const Row& row : series.rows) {
      if (row.typical == nullptr || row.point->ranks > series.largest()->point->ranks) continue;
      Ranking& ranking = by_ranks[row.point->ranks];
      ranking.ranks = row.point->ranks;
      ranking.places.emplace_back(&series, &row);
    }
  }
  Ranking chosen;
  for (const auto& [ranks, ranking] : by_ranks) {
    if (2 * ranking.places.size() > chosen.places.size()) chosen = ranking;
  }
  std::ranges::sort(chosen.places, std::greater(),
                    [](const auto& place) { return place.second->typical->samples_per_s(); });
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
