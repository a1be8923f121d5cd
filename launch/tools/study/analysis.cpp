#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/analysis.hpp>

namespace ringfuse::launch {
namespace {

std::string describe_size(const ResultRow& row) {
  const std::string ranks = format_count(row.point->ranks, "rank");
  return row.median_run->nodes > 1 ? fmt::format("{} on {} nodes", ranks, row.median_run->nodes) : ranks;
}

/// The first row whose efficiency is below the threshold, if any, and the last measured row before it.
struct ScalingRange {
  const ResultRow* last_efficient = nullptr;
  const ResultRow* first_inefficient = nullptr;
};

ScalingRange find_scaling_range(const Series& series) {
  const ResultRow* last_efficient = series.baseline();
  for (const ResultRow* row = series.baseline(); row <= series.largest(); ++row) {
    if (row->median_run == nullptr) continue;
    if (row->efficiency < efficiency_threshold) return {last_efficient, row};
    last_efficient = row;
  }
  return {last_efficient, nullptr};
}

std::string describe_efficiency(const Series& series) {
  const ResultRow& baseline = *series.baseline();
  const ResultRow& largest = *series.largest();
  if (&largest == &baseline)
    return fmt::format("Only one size was measured: {}, at {} samples/s.", describe_size(baseline),
                       format_number(baseline.median_run->samples_per_s()));
  const std::string threshold = fmt::format("{:.0f}%", 100 * efficiency_threshold);
  const std::string at_largest =
      fmt::format("At {} it is {:.0f}%, a speed-up of {:.2f}x over {}.", describe_size(largest),
                  100 * largest.efficiency, largest.speedup, format_count(baseline.point->ranks, "rank"));
  const auto [last_efficient, first_inefficient] = find_scaling_range(series);
  const std::string last = format_count(last_efficient->point->ranks, "rank");
  if (first_inefficient == nullptr)
    return fmt::format("Parallel efficiency is at least {} up to {}, the largest size analysed. {}", threshold, last,
                       at_largest);
  const std::string first = format_count(first_inefficient->point->ranks, "rank");
  if (last_efficient == &baseline)
    return fmt::format("Parallel efficiency is below {} at {}. {}", threshold, first, at_largest);
  return fmt::format("Parallel efficiency is at least {} up to {}, and drops below that at {}. {}", threshold, last,
                     first, at_largest);
}

std::string describe_efficiency_loss(const ResultRow& row) {
  std::vector<std::size_t> order(phase_names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t phase) { return row.lost.values[phase]; });
  std::vector<std::string> shares;
  for (const std::size_t phase : order) {
    const double percent = 100 * row.lost.values[phase];
    if (std::abs(percent) >= 0.5) shares.push_back(fmt::format("{} {:.0f}", phase_titles[phase], percent));
  }
  return fmt::format("Efficiency loss by phase, in percentage points: {} ({:.0f} in total).", fmt::join(shares, ", "),
                     100 * row.lost.sum());
}

std::string describe_fastest_setting(const Ranking& ranking) {
  const auto& [best, first] = ranking.entries[0];
  const auto& [runner_up, second] = ranking.entries[1];
  const auto speed = &Measurement::samples_per_s;
  const bool overlaps = std::ranges::min(first->point->runs, {}, speed).samples_per_s() <=
                        std::ranges::max(second->point->runs, {}, speed).samples_per_s();
  return fmt::format("The fastest setting at {} is {}, with {:.0f}% more throughput than {}{}.",
                     format_count(ranking.ranks, "rank"), best->setting.label(),
                     100 * (first->median_run->samples_per_s() / second->median_run->samples_per_s() - 1),
                     runner_up->setting.label(), overlaps ? ", which is within the spread of the repeats" : "");
}

ScalingSummary summarize_scaling(const Ranking& ranking) {
  const Series& series = *ranking.entries[0].first;
  const ResultRow& largest = *series.largest();
  ScalingSummary summary{series.scaling, series.setting, find_scaling_range(series).last_efficient->point->ranks,
                         largest.point->ranks, find_bottleneck(*largest.median_run, largest.point->runs, largest.lost)};
  std::vector<std::string>& text = summary.sentences;
  if (ranking.entries.size() > 1) text.push_back(describe_fastest_setting(ranking));
  text.push_back(describe_efficiency(series));
  text.push_back(summary.bottleneck.describe());
  if (largest.lost.sum() >= 0.01) text.push_back(describe_efficiency_loss(largest));
  if (!summary.bottleneck.advice.empty()) text.push_back(summary.bottleneck.advice);
  return summary;
}

void warn_of_mixed_runs(const Study& study, std::vector<std::string>& warnings) {
  const auto add = [&](const char* what, const std::set<std::string>& found) {
    if (found.size() > 1)
      warnings.push_back(
          fmt::format("The runs differ in their {}, so they may not be comparable: {}.", what, fmt::join(found, "; ")));
  };
  add("launcher", {study.launchers.begin(), study.launchers.end()});
  for (const auto& [what, field] : {std::pair("build", &Measurement::build),
                                    {"processor", &Measurement::processor},
                                    {"device", &Measurement::device_description}}) {
    std::set<std::string> found;
    for (const Point& point : study.points) {
      for (const Measurement& run : point.runs) found.insert(run.*field);
    }
    add(what, found);
  }
}

std::vector<std::string> collect_warnings(const Study& study) {
  std::vector<std::string> warnings;
  std::int64_t missing = 0;
  std::int64_t oversubscribed = 0;
  for (const Point& point : study.points) {
    if (!point.failure.empty()) warnings.push_back(fmt::format("{} failed: {}", point.key(), point.failure));
    if (point.failure.empty()) missing += std::max<std::int64_t>(study.repeats - std::ssize(point.runs), 0);
    if (std::ranges::any_of(point.runs, &Measurement::is_oversubscribed)) ++oversubscribed;
  }
  if (missing > 0)
    warnings.push_back(
        fmt::format("Not measured yet: {}. Run the same ringfuse scale command again to complete the study.",
                    format_count(missing, "run")));
  if (oversubscribed > 0)
    warnings.push_back(fmt::format(
        "Oversubscribed: {}, where ranks shared cores or GPUs. Lower --ranks, --ranks-per-node or --threads.",
        format_count(oversubscribed, "point")));
  warn_of_mixed_runs(study, warnings);
  return warnings;
}

}  // namespace

StudyAnalysis::StudyAnalysis(const Study& of) : study(of), series(series_of(of)), warnings(collect_warnings(of)) {
  for (const std::string& scaling : study.scalings) {
    const Ranking ranking = rank_settings(series, scaling);
    if (ranking.entries.empty()) continue;
    best.push_back(ranking.entries[0].first);
    summaries.push_back(summarize_scaling(ranking));
    if (scaling == "weak") predictions = predict_weak_scaling(*best.back(), study.networks);
  }
  if (predictions.empty() && !study.networks.empty())
    warnings.emplace_back(
        "No prediction was made. It needs a point of --scaling weak that is not oversubscribed, and either two or more "
        "ranks or --network.");
}

std::string StudyAnalysis::label_of(const Series& one) const {
  const bool has_others =
      std::ranges::any_of(series, [&](const Series& other) { return other.setting != one.setting; });
  return has_others ? fmt::format("{}, {}", one.scaling, one.setting.label()) : one.scaling;
}

std::string StudyAnalysis::unit() const {
  return study.any_run() != nullptr && study.any_run()->device == "cuda" ? "GPU" : "rank";
}

}  // namespace ringfuse::launch
