#include <algorithm>
#include <array>
#include <cmath>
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

double samples_per_rank(const Measurement& run) { return run.samples_per_step() / static_cast<double>(run.job_size()); }

/// The 97.5% quantile of Student's t distribution. A fraction of a degree is dropped, which errs on the wide side.
double student_quantile(double degrees) {
  constexpr std::array quantiles{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228};
  const auto whole = static_cast<std::size_t>(std::max(degrees + 1e-9, 1.0));
  return whole <= quantiles.size() ? quantiles.at(whole - 1) : 1.96 + 2.68 / static_cast<double>(whole);
}

double mean_log_speed(std::span<const Measurement> runs) {
  double sum = 0;
  for (const Measurement& run : runs) sum += std::log(run.samples_per_s());
  return sum / static_cast<double>(runs.size());
}

/// The variance of that mean.
double variance_of_mean(std::span<const Measurement> runs) {
  const double mean = mean_log_speed(runs);
  double squares = 0;
  for (const Measurement& run : runs) squares += std::pow(std::log(run.samples_per_s()) - mean, 2);
  return squares / static_cast<double>(runs.size() * (runs.size() - 1));
}

void compare_with_baseline(ResultRow& row, const ResultRow& baseline_row) {
  const Measurement& baseline = *baseline_row.median_run;
  const auto efficiency_of = [&](const Measurement& run) {
    return samples_per_rank(run) / run.step_seconds() / (samples_per_rank(baseline) / baseline.step_seconds());
  };
  row.speedup = row.median_run->samples_per_s() / baseline.samples_per_s();
  row.efficiency = row.min_efficiency = row.max_efficiency = efficiency_of(*row.median_run);
  for (const Measurement& run : row.point->runs) {
    row.min_efficiency = std::min(row.min_efficiency, efficiency_of(run));
    row.max_efficiency = std::max(row.max_efficiency, efficiency_of(run));
  }
  const std::vector<Measurement>& baseline_runs = baseline_row.point->runs;
  if (const auto width = log_half_width(row.point->runs, baseline_runs); width && &row != &baseline_row) {
    const double middle =
        std::exp(mean_log_speed(row.point->runs) - mean_log_speed(baseline_runs)) * row.efficiency / row.speedup;
    row.efficiency_interval = {std::min(middle / std::exp(*width), row.efficiency),
                               std::max(middle * std::exp(*width), row.efficiency)};
  }
  // With ideal scaling, every phase takes as long per sample of a rank as at the baseline.
  const StepBreakdown ours = row.median_run->mean();
  const StepBreakdown theirs = baseline.mean();
  row.batch_ratio = samples_per_rank(*row.median_run) / samples_per_rank(baseline);
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase)
    row.lost.values[phase] = (ours.values[phase] - row.batch_ratio * theirs.values[phase]) / ours.sum();
}

}  // namespace

std::optional<double> log_half_width(std::span<const Measurement> runs, std::span<const Measurement> others) {
  if (runs.size() < 2 || others.size() == 1) return std::nullopt;
  // Welch's interval, since the sizes differ in their noise.
  double variance = 0;
  double weighted_squares = 0;
  for (const std::span<const Measurement> each : {runs, others}) {
    if (each.empty()) continue;
    variance += variance_of_mean(each);
    weighted_squares += std::pow(variance_of_mean(each), 2) / static_cast<double>(each.size() - 1);
  }
  if (weighted_squares == 0) return 0.0;
  return std::min(student_quantile(variance * variance / weighted_squares) * std::sqrt(variance), 20.0);
}

std::optional<std::size_t> find_shared_core(const Measurement& run) {
  // A rank also waits for its own threads and data workers, so there must be another program to blame.
  const auto wait_of = [](const RankProfile& rank) { return rank.cores.other_load >= 0.2 ? rank.cores.wait : 0; };
  const auto worst = std::ranges::max_element(run.ranks, {}, wait_of);
  return wait_of(*worst) >= 0.1 ? std::optional<std::size_t>(worst - run.ranks.begin()) : std::nullopt;
}

std::optional<Interval> ResultRow::speedup_interval() const {
  if (!efficiency_interval) return std::nullopt;
  return Interval{efficiency_interval->low * speedup / efficiency, efficiency_interval->high * speedup / efficiency};
}

std::int64_t ResultRow::global_batch() const {
  // A built-in model's mean step is smaller than its batch if an epoch's last batch is.
  return median_run != nullptr && is_of_command ? std::llround(median_run->samples_per_step()) : point->global_batch;
}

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
  for (const std::string& scaling : study.shown_scalings()) {
    for (const Point& point : study.points) {
      if (!study.has_other_batches && point.global_batch != study.global_batch_for(scaling, point.ranks)) continue;
      auto own = std::ranges::find_if(
          all, [&](const Series& each) { return each.scaling == scaling && each.setting == point.setting; });
      if (own == all.end()) own = all.insert(own, {scaling, point.setting});
      own->rows.push_back({&point, find_median_run(point.runs)});
      own->rows.back().is_of_command = !study.command.empty();
    }
  }
  for (Series& series : all) {
    std::ranges::sort(series.rows, {}, [](const ResultRow& row) { return row.point->ranks; });
    for (ResultRow& row : series.rows) {
      if (row.median_run != nullptr) compare_with_baseline(row, *series.baseline());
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
