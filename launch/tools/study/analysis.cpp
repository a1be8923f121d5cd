#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/study/analysis.hpp>

namespace ringfuse::launch {
namespace {

/// The first row whose efficiency is below the threshold, if any, and the last measured row before it.
struct ScalingRange {
  const ResultRow* last_efficient = nullptr;
  const ResultRow* first_inefficient = nullptr;
};

ScalingRange find_scaling_range(const Series& series, double efficiency_threshold) {
  const ResultRow* last_efficient = series.baseline();
  for (const ResultRow* row = series.baseline(); row <= series.largest(); ++row) {
    if (row->median_run == nullptr) continue;
    if (row->efficiency < efficiency_threshold) return {last_efficient, row};
    if (!row->is_oversubscribed()) last_efficient = row;
  }
  return {last_efficient, nullptr};
}

std::string describe_efficiency(const Series& series, double efficiency_threshold) {
  const ResultRow& baseline = *series.baseline();
  const ResultRow& largest = *series.largest();
  if (&largest == &baseline)
    return fmt::format("Only one size was measured: {}, at {} samples/s.", describe_size(baseline),
                       format_number(baseline.median_run->samples_per_s()));
  const std::string threshold = fmt::format("{:.0f}%", 100 * efficiency_threshold);
  const std::string at_largest =
      fmt::format("At {} it is {:.0f}%, a speed-up of {:.2f}x over {}.", describe_size(largest),
                  100 * largest.efficiency, largest.speedup, format_count(baseline.point->ranks, "rank"));
  const auto [last_efficient, first_inefficient] = find_scaling_range(series, efficiency_threshold);
  const std::string last = format_count(last_efficient->point->ranks, "rank");
  if (first_inefficient == nullptr && last_efficient != &largest)
    return "Parallel efficiency was measured only on shared cores or GPUs. " + at_largest;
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

const ResultRow* find_weak_twin(const std::vector<Series>& all, const Series& series, std::int64_t ranks) {
  for (const Series& other : all) {
    if (&other == &series || other.scaling != "weak" || other.setting != series.setting) continue;
    for (const ResultRow& row : other.rows) {
      if (row.point->ranks == ranks && row.is_undisturbed()) return &row;
    }
  }
  return nullptr;
}

ScalingSummary summarize_scaling(const Study& study, const std::vector<Series>& all, const Ranking& ranking) {
  const Series& series = *ranking.entries[0].first;
  const ResultRow& largest = *series.largest();
  const double threshold = study.report.efficiency_threshold();
  const ResultRow* recommended = find_scaling_range(series, threshold).last_efficient;
  const ScalingEvidence evidence{largest.lost, largest.batch_ratio, find_weak_twin(all, series, largest.point->ranks),
                                 !study.command.empty()};
  ScalingSummary summary{series.scaling,
                         series.setting,
                         recommended->point->ranks,
                         largest.point->ranks,
                         find_bottleneck(*largest.median_run, largest.point->runs, evidence),
                         {},
                         recommended};
  std::vector<std::string>& text = summary.sentences;
  if (ranking.entries.size() > 1) text.push_back(describe_fastest_setting(ranking));
  text.push_back(describe_efficiency(series, threshold));
  text.push_back(summary.bottleneck.describe());
  if (largest.lost.sum() >= 0.05) text.push_back(describe_efficiency_loss(largest));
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
  std::vector<std::string> shared;
  for (const Point& point : study.points) {
    if (!point.failure.empty()) warnings.push_back(fmt::format("{} failed: {}", point.key(), point.failure));
    if (point.failure.empty()) missing += std::max<std::int64_t>(study.repeats - std::ssize(point.runs), 0);
    if (std::ranges::any_of(point.runs, &Measurement::is_oversubscribed)) ++oversubscribed;
    if (!point.runs.empty() && std::ssize(point.runs[0].ranks) < point.ranks)
      warnings.push_back(fmt::format(
          "At {}, only {} train. The efficiency counts them all, and the node-hours only the nodes that train.",
          format_count(point.ranks, "rank"), point.runs[0].ranks.size()));
    if (std::ranges::any_of(point.runs, [](const Measurement& run) { return find_shared_core(run).has_value(); }))
      shared.push_back(point.key());
  }
  if (missing > 0)
    warnings.push_back(
        fmt::format("Not measured yet: {}. Run the same ringfuse scale command again to complete the study.",
                    format_count(missing, "run")));
  if (oversubscribed > 0)
    warnings.push_back(fmt::format(
        "Oversubscribed: {}, where ranks shared cores or GPUs. Lower --ranks, --ranks-per-node or --threads.",
        format_count(oversubscribed, "point")));
  if (!shared.empty())
    warnings.push_back(
        fmt::format("Other programs used the cores of {}, so their figures do not show the job's own speed.",
                    fmt::join(shared, ", ")));
  if (study.has_other_batches)
    warnings.emplace_back(
        "The command took other batches than it was given, so the figures use those that it was seen to take. If its "
        "flag is for all ranks together, write {global_batch} there.");
  if (study.scalings[0] == "mixed")
    warnings.emplace_back(
        "The command's own batches give neither weak nor strong scaling. To measure those, write {global_batch} in the "
        "command, and give --batch-size or --global-batch.");
  warn_of_mixed_runs(study, warnings);
  return warnings;
}

}  // namespace

std::string describe_size(const ResultRow& row) {
  const std::string ranks = format_count(row.point->ranks, "rank");
  return row.median_run->nodes > 1 ? fmt::format("{} on {} nodes", ranks, row.median_run->nodes) : ranks;
}

StudyAnalysis::StudyAnalysis(const Study& of) : study(of), series(series_of(of)), warnings(collect_warnings(of)) {
  for (const std::string& scaling : study.shown_scalings()) {
    const Ranking ranking = rank_settings(series, scaling);
    if (ranking.entries.empty()) continue;
    best.push_back(ranking.entries[0].first);
    summaries.push_back(summarize_scaling(study, series, ranking));
    if (scaling == "weak") forecast = predict_weak_scaling(*best.back(), study.networks);
  }
  if (forecast.predictions.empty() && !study.networks.empty())
    warnings.emplace_back(
        "No prediction was made. It needs a point of weak scaling on two or more nodes, with its cores to itself.");
  std::int64_t fewest = 0;
  for (const Point& point : study.points) {
    for (const Measurement& run : point.runs) {
      if (run.flops_per_step == 0 || (fewest > 0 && point.ranks >= fewest)) continue;
      fewest = point.ranks;
      flops_per_sample = run.flops_per_step / run.samples_per_step();
    }
  }
  if (!best.empty() && share_of_peak(*best[0]->baseline()) > 1)
    warnings.emplace_back(
        "The job exceeds the peak. Give --peak-tflops for one rank, in the dtype that the job computes in.");
}

double StudyAnalysis::peak_flops_per_s(const ResultRow& row) const {
  return study.report.peak_flops_per_s > 0 ? study.report.peak_flops_per_s : row.median_run->peak_flops_per_s;
}

double StudyAnalysis::share_of_peak(const ResultRow& row) const {
  const double peak = peak_flops_per_s(row) * static_cast<double>(row.point->ranks);
  return peak >= 1 ? flops_per_s(row) / peak : 0;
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
