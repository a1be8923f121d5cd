#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/ticks.hpp>

namespace ringfuse::launch {
namespace {

/// Points of one scaling and rank count, each under its study's best setting.
struct MatchedRows {
  std::string scaling;
  const Row* first;
  const Row* second;

  double ratio() const { return second->typical->samples_per_s() / first->typical->samples_per_s(); }
  bool is_oversubscribed() const { return first->is_oversubscribed() || second->is_oversubscribed(); }
};

std::vector<MatchedRows> match_rows(const Findings& first, const Findings& second) {
  std::vector<MatchedRows> matches;
  for (const Series* ours : first.best) {
    const auto theirs = std::ranges::find(second.best, ours->scaling, &Series::scaling);
    if (theirs == second.best.end()) continue;
    for (const Row& row : ours->rows) {
      const auto other =
          std::ranges::find((*theirs)->rows, row.point->ranks, [](const Row& each) { return each.point->ranks; });
      if (other != (*theirs)->rows.end() && row.typical != nullptr && other->typical != nullptr)
        matches.push_back({ours->scaling, &row, &*other});
    }
  }
  return matches;
}

std::string difference_in_words(const MatchedRows& match) {
  const Measurement& first = *match.first->typical;
  const Measurement& second = *match.second->typical;
  const double work = second.samples_per_step() / first.samples_per_step();
  const StepBreakdown before = first.mean();
  const StepBreakdown after = second.mean();
  std::size_t largest = 0;
  const auto change = [&](std::size_t part) { return after.values[part] / work - before.values[part]; };
  for (std::size_t part = 0; part < phase_names.size(); ++part) {
    if (std::abs(change(part)) > std::abs(change(largest))) largest = part;
  }
  const auto reach = [](const Row& row, double Row::*end) {
    return row.typical->samples_per_s() * (row.*end) / row.efficiency;
  };
  const bool overlaps = reach(*match.first, &Row::least_efficiency) <= reach(*match.second, &Row::most_efficiency) &&
                        reach(*match.second, &Row::least_efficiency) <= reach(*match.first, &Row::most_efficiency);
  return fmt::format(
      "On {}{}, B is {:.2f} times as fast as A{}, at an efficiency of {:.0f}% against {:.0f}%. The largest "
      "difference is in {}: {} ms {} for the samples of one of A's steps.",
      counted(match.first->point->ranks, "rank"), match.is_oversubscribed() ? ", oversubscribed" : "", match.ratio(),
      overlaps ? ", which is within the spread of the repeats" : "", 100 * match.second->efficiency,
      100 * match.first->efficiency, phase_titles[largest], short_number(1000 * std::abs(change(largest))),
      change(largest) < 0 ? "less" : "more");
}

Table differences_table(const Findings& first, const Findings& second) {
  std::map<std::string, std::array<std::string, 2>> items;
  for (const std::size_t side : {0, 1}) {
    const Findings& findings = side == 0 ? first : second;
    for (const auto& [name, value] : findings.study.flags) items["--" + name][side] = value.empty() ? "set" : value;
    items["Launched by"][side] = fmt::format("{}", fmt::join(findings.study.launchers, "; "));
    for (const Series* series : findings.best)
      items["Best setting, " + series->scaling][side] = series->setting.label();
    if (findings.best.empty()) continue;
    for (const std::vector<std::string>& row : circumstances_of(*findings.best.front()->largest()->typical))
      items[row[0]][side] = row[1];
  }
  Table table{{"Item", "A", "B"}};
  for (const auto& [name, values] : items) {
    if (values[0] != values[1]) table.push_back({name, values[0], values[1]});
  }
  return table;
}

void add_comparing_plots(Page& page, const Findings& first, const Findings& second) {
  std::vector<Curve> speeds;
  std::vector<Curve> efficiencies;
  for (const Findings* findings : {&first, &second}) {
    for (const Series* series : findings->best) {
      const std::string label =
          fmt::format("{}: {}, {}", findings == &first ? 'A' : 'B', findings->study.name, series->scaling);
      speeds.push_back(curve_of(
          *series, label, [](const Row& row) { return row.typical->samples_per_s(); }, /*spread=*/true));
      efficiencies.push_back(curve_of(
          *series, label, [](const Row& row) { return 100 * row.efficiency; }, /*spread=*/true));
    }
  }
  const Axis ranks{"Ranks", Axis::Scale::counts};
  const char* note = "Bars span the repeats, and hollow marks are oversubscribed.";
  page.plots.push_back({"speed", line_chart("Speed", ranks, {"Samples/s"}, speeds, note)});
  page.plots.push_back({"efficiency", line_chart("Efficiency", ranks, {"Efficiency (%)"}, efficiencies, note)});
}

}  // namespace

Page comparison_page(const Findings& first, const Findings& second) {
  Page page{.title = fmt::format("{} (A) beside {} (B)", first.study.name, second.study.name),
            .subtitle = "Each under its best setting.",
            .table = {{"Scaling", "Ranks", "A, samples/s", "B, samples/s", "B over A", "A, efficiency", "B, efficiency",
                       "Note"}},
            .appendices = {{"What differs", differences_table(first, second)}}};
  add_comparing_plots(page, first, second);
  const std::vector<MatchedRows> matches = match_rows(first, second);
  for (const std::string scaling : {"weak", "strong"}) {
    std::vector<Bar> bars;
    const MatchedRows* judged = nullptr;
    for (const MatchedRows& match : matches) {
      if (match.scaling != scaling) continue;
      if (judged == nullptr || judged->is_oversubscribed() || !match.is_oversubscribed()) judged = &match;
      const std::int64_t ranks = match.first->point->ranks;
      page.table.push_back({scaling, with_commas(ranks), short_number(match.first->typical->samples_per_s()),
                            short_number(match.second->typical->samples_per_s()), fmt::format("{:.2f}", match.ratio()),
                            fmt::format("{:.0f}%", 100 * match.first->efficiency),
                            fmt::format("{:.0f}%", 100 * match.second->efficiency),
                            match.is_oversubscribed() ? "oversubscribed" : ""});
      bars.push_back(step_bar("A, " + counted(ranks, "rank"), match.first->typical->mean()));
      bars.push_back(step_bar("B, " + counted(ranks, "rank"), match.second->typical->mean()));
    }
    if (judged == nullptr) continue;
    page.verdict.push_back({scaling == "weak" ? "Weak scaling." : "Strong scaling.", difference_in_words(*judged)});
    page.plots.push_back({"step-" + scaling, step_chart("A step: " + scaling, bars)});
  }
  if (matches.empty()) page.verdict.push_back({"", "The studies have measured no scaling on the same rank count."});
  return page;
}

}  // namespace ringfuse::launch
