#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>

namespace ringfuse::launch {
namespace {

/// The two studies' points for one scaling mode and rank count, each at its study's fastest setting.
struct MatchedRows {
  std::string scaling;
  const ResultRow* first;
  const ResultRow* second;

  double ratio() const { return second->median_run->samples_per_s() / first->median_run->samples_per_s(); }
  bool is_oversubscribed() const { return first->is_oversubscribed() || second->is_oversubscribed(); }
};

std::vector<MatchedRows> match_rows(const StudyAnalysis& first, const StudyAnalysis& second) {
  std::vector<MatchedRows> matches;
  for (const Series* ours : first.best) {
    const auto theirs = std::ranges::find(second.best, ours->scaling, &Series::scaling);
    if (theirs == second.best.end()) continue;
    for (const ResultRow& row : ours->rows) {
      const auto other =
          std::ranges::find((*theirs)->rows, row.point->ranks, [](const ResultRow& each) { return each.point->ranks; });
      if (other != (*theirs)->rows.end() && row.median_run != nullptr && other->median_run != nullptr)
        matches.push_back({ours->scaling, &row, &*other});
    }
  }
  return matches;
}

std::string describe_difference(const MatchedRows& match) {
  const Measurement& first = *match.first->median_run;
  const Measurement& second = *match.second->median_run;
  const double work = second.samples_per_step() / first.samples_per_step();
  const StepBreakdown before = first.mean();
  const StepBreakdown after = second.mean();
  std::size_t largest = 0;
  const auto change = [&](std::size_t phase) { return after.values[phase] / work - before.values[phase]; };
  for (std::size_t phase = 0; phase < phase_names.size(); ++phase) {
    if (std::abs(change(phase)) > std::abs(change(largest))) largest = phase;
  }
  const auto throughput_at = [](const ResultRow& row, double ResultRow::*end) {
    return row.median_run->samples_per_s() * (row.*end) / row.efficiency;
  };
  const bool overlaps = throughput_at(*match.first, &ResultRow::min_efficiency) <=
                            throughput_at(*match.second, &ResultRow::max_efficiency) &&
                        throughput_at(*match.second, &ResultRow::min_efficiency) <=
                            throughput_at(*match.first, &ResultRow::max_efficiency);
  return fmt::format(
      "At {}{}, B has {:.2f}x the throughput of A{}. Parallel efficiency is {:.0f}% for B and {:.0f}% for A. The "
      "largest difference is in {}, where B takes {} ms {} per step, scaled to A's global batch.",
      format_count(match.first->point->ranks, "rank"), match.is_oversubscribed() ? " (oversubscribed)" : "",
      match.ratio(), overlaps ? ", which is within the spread of the repeats" : "", 100 * match.second->efficiency,
      100 * match.first->efficiency, phase_titles[largest], format_number(1000 * std::abs(change(largest))),
      change(largest) < 0 ? "less" : "more");
}

Table differences_table(const StudyAnalysis& first, const StudyAnalysis& second) {
  std::map<std::string, std::array<std::string, 2>> items;
  for (const std::size_t side : {0, 1}) {
    const StudyAnalysis& analysis = side == 0 ? first : second;
    for (const auto& [name, value] : analysis.study.flags) items["--" + name][side] = value.empty() ? "set" : value;
    items["Launcher"][side] = fmt::format("{}", fmt::join(analysis.study.launchers, "; "));
    for (const Series* series : analysis.best)
      items["Fastest setting, " + series->scaling + " scaling"][side] = series->setting.label();
    if (analysis.best.empty()) continue;
    for (const std::vector<std::string>& row : environment_table(*analysis.best.front()->largest()->median_run))
      items[row[0]][side] = row[1];
  }
  Table table{{"Item", "A", "B"}};
  for (const auto& [name, values] : items) {
    if (values[0] != values[1]) table.push_back({name, values[0], values[1]});
  }
  return table;
}

void add_comparison_plots(Page& page, const StudyAnalysis& first, const StudyAnalysis& second) {
  std::vector<Curve> speeds;
  std::vector<Curve> efficiencies;
  for (const StudyAnalysis* analysis : {&first, &second}) {
    for (const Series* series : analysis->best) {
      const std::string label =
          fmt::format("{}: {}, {}", analysis == &first ? 'A' : 'B', analysis->study.name, series->scaling);
      speeds.push_back(curve_of(
          *series, label, [](const ResultRow& row) { return row.median_run->samples_per_s(); }, /*spread=*/true));
      efficiencies.push_back(curve_of(
          *series, label, [](const ResultRow& row) { return 100 * row.efficiency; }, /*spread=*/true));
    }
  }
  const Axis ranks{"Ranks", Axis::Scale::log2};
  const char* note = "Error bars span the repeats. Hollow markers are oversubscribed.";
  page.plots.push_back({"speed", line_chart("Throughput", ranks, {"Samples/s"}, speeds, note)});
  page.plots.push_back(
      {"efficiency", line_chart("Parallel efficiency", ranks, {"Efficiency (%)"}, efficiencies, note)});
}

}  // namespace

Page comparison_page(const StudyAnalysis& first, const StudyAnalysis& second) {
  Page page{.title = fmt::format("{} (A) compared with {} (B)", first.study.name, second.study.name),
            .subtitle = "Each study is shown at its fastest setting.",
            .table = {{"Scaling", "Ranks", "Samples/s (A)", "Samples/s (B)", "B / A", "Efficiency (A)",
                       "Efficiency (B)", "Note"}},
            .appendices = {{"Differences in settings and environment", differences_table(first, second)}}};
  add_comparison_plots(page, first, second);
  const std::vector<MatchedRows> matches = match_rows(first, second);
  for (const std::string scaling : {"weak", "strong"}) {
    std::vector<Bar> bars;
    const MatchedRows* largest = nullptr;
    for (const MatchedRows& match : matches) {
      if (match.scaling != scaling) continue;
      if (largest == nullptr || largest->is_oversubscribed() || !match.is_oversubscribed()) largest = &match;
      const std::int64_t ranks = match.first->point->ranks;
      page.table.push_back({scaling, format_integer(ranks), format_number(match.first->median_run->samples_per_s()),
                            format_number(match.second->median_run->samples_per_s()),
                            fmt::format("{:.2f}", match.ratio()), fmt::format("{:.0f}%", 100 * match.first->efficiency),
                            fmt::format("{:.0f}%", 100 * match.second->efficiency),
                            match.is_oversubscribed() ? "oversubscribed" : ""});
      bars.push_back(step_bar("A, " + format_count(ranks, "rank"), match.first->median_run->mean()));
      bars.push_back(step_bar("B, " + format_count(ranks, "rank"), match.second->median_run->mean()));
    }
    if (largest == nullptr) continue;
    page.summary.push_back({scaling == "weak" ? "Weak scaling." : "Strong scaling.", describe_difference(*largest)});
    page.plots.push_back({"step-" + scaling, step_chart("Step-time breakdown: " + scaling, bars)});
  }
  if (matches.empty())
    page.summary.push_back({"",
                            "The studies have no measured point with the same scaling mode and rank count. Measure "
                            "both with the same --scaling and --ranks."});
  return page;
}

}  // namespace ringfuse::launch
