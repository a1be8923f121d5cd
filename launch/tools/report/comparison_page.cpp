#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/study_sections.hpp>
#include <ringfuse/launch/tools/report/table_files.hpp>

namespace ringfuse::launch {
namespace {

/// The two studies' points for one scaling mode and rank count, each at its study's fastest setting.
struct MatchedRows {
  std::string scaling;
  const ResultRow* first;
  const ResultRow* second;

  double ratio() const { return second->median_run->samples_per_s() / first->median_run->samples_per_s(); }
  bool is_disturbed() const { return !first->is_undisturbed() || !second->is_undisturbed(); }

  std::optional<Interval> interval() const {
    const std::optional<double> width = log_half_width(second->point->runs, first->point->runs);
    if (!width) return std::nullopt;
    return Interval{ratio() / std::exp(*width), ratio() * std::exp(*width)};
  }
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
  const std::optional<Interval> interval = match.interval();
  const std::string certainty =
      !interval ? ""
      : interval->low <= 1 && interval->high >= 1
          ? ", which is within the noise of the repeats"
          : fmt::format(" ({:.2f}x to {:.2f}x, at 95% confidence)", interval->low, interval->high);
  return fmt::format(
      "At {}{}, B has {:.2f}x the throughput of A{}. Parallel efficiency is {:.0f}% for B and {:.0f}% for A. The "
      "largest difference is in {}, where B takes {} ms {} per step, scaled to A's global batch.",
      format_count(match.first->point->ranks, "rank"), match.is_disturbed() ? " (with shared cores)" : "",
      match.ratio(), certainty, 100 * match.second->efficiency, 100 * match.first->efficiency, phase_titles[largest],
      format_number(1000 * std::abs(change(largest))), change(largest) < 0 ? "less" : "more");
}

Table differences_table(const StudyAnalysis& first, const StudyAnalysis& second) {
  std::map<std::string, std::array<std::string, 2>> items;
  for (const std::size_t side : {0, 1}) {
    const StudyAnalysis& analysis = side == 0 ? first : second;
    for (const std::vector<std::string>& row : job_table(analysis)) items[row[0]][side] = row[1];
    items.erase("Cost of this study");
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

std::vector<Plot> comparison_plots(const StudyAnalysis& first, const StudyAnalysis& second) {
  const auto speed_of = [](const ResultRow& row) { return row.median_run->samples_per_s(); };
  const auto speed_interval = [&](const ResultRow& row) -> std::optional<Interval> {
    const double factor = std::exp(log_half_width(row.point->runs).value_or(0));
    return Interval{speed_of(row) / factor, speed_of(row) * factor};
  };
  std::vector<Curve> speeds;
  std::vector<Curve> efficiencies;
  for (const StudyAnalysis* analysis : {&first, &second}) {
    for (const Series* series : analysis->best) {
      const std::string label =
          fmt::format("{}: {}, {}", analysis == &first ? 'A' : 'B', analysis->study.name, series->scaling);
      speeds.push_back(curve_of(*series, label, speed_of, speed_interval));
      efficiencies.push_back(efficiency_curve(*series, label));
    }
  }
  const Axis ranks{"Ranks", Axis::Scale::log2};
  const char* note = "Error bars are 95% confidence intervals. Hollow markers shared cores or GPUs.";
  return {{"speed", line_chart("Throughput", ranks, {"Samples/s"}, speeds, note)},
          {"efficiency", line_chart("Parallel efficiency", ranks, {"Efficiency (%)"}, efficiencies, note)}};
}

Table comparison_table(const std::vector<MatchedRows>& matches) {
  Table table{
      {"Scaling", "Ranks", "Samples/s (A)", "Samples/s (B)", "B/A", "Efficiency (A)", "Efficiency (B)", "Note"}};
  for (const MatchedRows& match : matches) {
    table.push_back({match.scaling, format_integer(match.first->point->ranks),
                     format_number(match.first->median_run->samples_per_s()),
                     format_number(match.second->median_run->samples_per_s()),
                     ratio_with_interval(match.ratio(), match.interval()),
                     percent_with_interval(match.first->efficiency, {}),
                     percent_with_interval(match.second->efficiency, {}), match.is_disturbed() ? "shared cores" : ""});
  }
  return table;
}

PageFile comparison_csv(const std::vector<MatchedRows>& matches) {
  static constexpr std::string_view heading =
      "scaling,ranks,samples_per_s_a,samples_per_s_b,ratio,ratio_ci_low,ratio_ci_high,efficiency_a,efficiency_b\n";
  std::string text(heading);
  for (const MatchedRows& match : matches) {
    const std::optional<Interval> interval = match.interval();
    text += fmt::format("{},{},{:.6g},{:.6g},{:.6g},{},{:.6g},{:.6g}\n", match.scaling, match.first->point->ranks,
                        match.first->median_run->samples_per_s(), match.second->median_run->samples_per_s(),
                        match.ratio(), interval ? fmt::format("{:.6g},{:.6g}", interval->low, interval->high) : ",",
                        match.first->efficiency, match.second->efficiency);
  }
  return {"comparison.csv", text, [](std::string_view start) { return start.starts_with(heading); }};
}

/// What each study says of itself.
void add_verdicts(Page& page, const StudyAnalysis& analysis, char letter) {
  for (const ScalingSummary& summary : analysis.summaries) {
    page.summary.push_back(
        {fmt::format("{}, {} scaling, at {}.", letter, summary.scaling, format_count(summary.analysed_ranks, "rank")),
         summary.bottleneck.describe()});
  }
  for (const std::string& warning : analysis.warnings) page.summary.push_back({fmt::format("{}.", letter), warning});
}

}  // namespace

Page comparison_page(const StudyAnalysis& first, const StudyAnalysis& second) {
  const std::vector<MatchedRows> matches = match_rows(first, second);
  Page page{.title = fmt::format("{} (A) compared with {} (B)", first.study.name, second.study.name),
            .subtitle = "Each study is shown at its fastest setting.",
            .table = comparison_table(matches),
            .table_note = matches.empty()
                              ? ""
                              : "Each figure is that of the median run. In brackets are 95% confidence intervals.",
            .sections = {{"Plots", "", comparison_plots(first, second)}},
            .appendices = {{"Differences in settings and environment", differences_table(first, second)}}};
  page.files = {comparison_csv(matches),
                latex_file("comparison.tex", {{"Two studies, A and B. " + page.table_note, page.table}})};
  for (const Series* series : first.best) {
    std::vector<Bar> bars;
    const MatchedRows* largest = nullptr;
    for (const MatchedRows& match : matches) {
      if (match.scaling != series->scaling) continue;
      if (largest == nullptr || largest->is_disturbed() || !match.is_disturbed()) largest = &match;
      const std::int64_t ranks = match.first->point->ranks;
      bars.push_back(step_bar("A, " + format_count(ranks, "rank"), match.first->median_run->mean()));
      bars.push_back(step_bar("B, " + format_count(ranks, "rank"), match.second->median_run->mean()));
    }
    if (largest == nullptr) continue;
    page.summary.push_back({scaling_title(series->scaling) + '.', describe_difference(*largest)});
    page.sections[0].plots.push_back(
        {"step-" + series->scaling, step_chart("Step-time breakdown: " + series->scaling, bars)});
  }
  if (matches.empty())
    page.summary.push_back({"",
                            "The studies have no measured point with the same scaling mode and rank count. Measure "
                            "both with the same --scaling and --ranks."});
  add_verdicts(page, first, 'A');
  add_verdicts(page, second, 'B');
  return page;
}

}  // namespace ringfuse::launch
