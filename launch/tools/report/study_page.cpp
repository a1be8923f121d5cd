#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/ticks.hpp>

namespace ringfuse::launch {
namespace {

const Axis ranks_axis{"Ranks", Axis::Scale::counts};

std::string row_label(const Row& row) {
  return counted(row.point->ranks, "rank") + (row.is_oversubscribed() ? " *" : "");
}

bool has_crowded_points(const Findings& findings) {
  return std::ranges::any_of(
      findings.series, [](const Series& series) { return std::ranges::any_of(series.rows, &Row::is_oversubscribed); });
}

std::string predictions_in_words(const std::vector<Projection>& projections) {
  std::vector<std::string> sentences;
  for (const Projection& projection : projections) {
    const std::vector<Prediction>& all = projection.predictions;
    const auto drop =
        std::ranges::find_if(all, [](const Prediction& each) { return each.efficiency < good_efficiency; });
    const auto at = [](const Prediction& each) {
      return fmt::format("{:.0f}% at {}", 100 * each.efficiency, counted(each.ranks, "rank"));
    };
    sentences.push_back(
        fmt::format("On {}: {}{}.", projection.network, drop >= all.end() - 1 ? "" : at(*drop) + ", ", at(all.back())));
  }
  for (const Projection& projection : projections) {
    for (const std::string& caveat : projection.caveats) {
      if (std::ranges::count(sentences, caveat) == 0) sentences.push_back(caveat);
    }
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

Table results_table(const Findings& findings) {
  Table table{
      {"Scaling", "Ranks", "Nodes", "Batch", "Samples/s", "Step, ms", "Speed-up", "Efficiency", "Spread", "Note"}};
  for (const Series& series : findings.series) {
    for (const Row& row : series.rows) {
      std::vector<std::string>& cells = table.emplace_back(table[0].size(), "-");
      cells[0] = findings.label_of(series);
      cells[1] = with_commas(row.point->ranks);
      cells[3] = with_commas(row.point->global_batch);
      cells[9] = row.status() != "measured" ? row.status() : row.point->failure.empty() ? "" : "a repeat failed";
      if (row.typical == nullptr) continue;
      cells[2] = with_commas(row.typical->nodes);
      cells[4] = short_number(row.typical->samples_per_s());
      cells[5] = short_number(1000 * row.typical->step_seconds());
      cells[6] = fmt::format("{:.2f}", row.speedup);
      cells[7] = fmt::format("{:.0f}%", 100 * row.efficiency);
      if (row.point->runs.size() > 1)
        cells[8] = fmt::format("{:.0f}-{:.0f}%", 100 * row.least_efficiency, 100 * row.most_efficiency);
    }
  }
  return table;
}

Table losses_table(const Findings& findings) {
  Table table{{"Scaling", "Ranks", "Lost"}};
  table[0].insert(table[0].end(), phase_titles.begin(), phase_titles.end());
  const auto points = [](double share) { return fmt::format("{:.1f}", std::abs(share) < 5e-4 ? 0 : 100 * share); };
  for (const Series& series : findings.series) {
    for (const Row& row : series.rows) {
      if (row.typical == nullptr || &row == series.base()) continue;
      table.push_back({findings.label_of(series), with_commas(row.point->ranks), points(row.lost.sum())});
      std::ranges::transform(row.lost.values, std::back_inserter(table.back()), points);
    }
  }
  return table;
}

Table predictions_table(const Findings& findings) {
  Table table{{"Ranks"}};
  for (const Projection& projection : findings.projections) {
    table[0].insert(table[0].end(), {projection.network + ": step, ms", "Efficiency"});
    table.resize(projection.predictions.size() + 1);
    for (std::size_t index = 0; index < projection.predictions.size(); ++index) {
      const Prediction& each = projection.predictions[index];
      std::vector<std::string>& cells = table[index + 1];
      if (cells.empty()) cells.push_back(with_commas(each.ranks));
      cells.insert(cells.end(),
                   {short_number(1000 * each.step_seconds), fmt::format("{:.0f}%", 100 * each.efficiency)});
    }
  }
  return table;
}

Table settings_table(const Findings& findings) {
  const Study& study = findings.study;
  Table table{{"Item", "Value"}};
  for (const auto& [name, value] : study.flags) table.push_back({"--" + name, value});
  if (study.threads > 0) table.push_back({"--threads", fmt::format("{}, the same at all points", study.threads)});
  for (const std::string& scaling : study.scalings) {
    table.push_back({fmt::format("Batch, {} scaling", scaling), scaling == "weak"
                                                                    ? with_commas(study.batch_size) + " for each rank"
                                                                    : with_commas(study.global_batch) + " in all"});
  }
  table.push_back(
      {"Repeats",
       fmt::format("{}; the median run is shown, and the spread is from the slowest to the fastest", study.repeats)});
  for (const std::string& launcher : study.launchers) table.push_back({"Launched by", launcher});
  table.push_back({fmt::format("{}-hours spent", findings.unit() == "GPU" ? "GPU" : "Rank"),
                   short_number(rank_hours_spent(study))});
  return table;
}

void add_scaling_plots(Page& page, const Findings& findings) {
  std::vector<Curve> speedups;
  std::vector<Curve> efficiencies;
  std::vector<Curve> hours;
  for (const Series& series : findings.series) {
    const std::string label = findings.label_of(series);
    speedups.push_back(curve_of(series, label, &Row::speedup));
    efficiencies.push_back(curve_of(
        series, label, [](const Row& row) { return 100 * row.efficiency; }, /*spread=*/true));
    hours.push_back(curve_of(series, label, &Row::rank_hours_per_million_samples));
  }
  const Series& first = *findings.best.front();
  const auto base = static_cast<double>(first.base()->point->ranks);
  const auto most = static_cast<double>(first.rows.back().point->ranks);
  speedups.insert(speedups.begin(), {"ideal", {{base, 1}, {most, most / base}}, Curve::Style::reference});
  efficiencies.insert(efficiencies.begin(), {"ideal", {{base, 100}, {most, 100}}, Curve::Style::reference});
  const std::string hollow = has_crowded_points(findings) ? "Hollow marks are oversubscribed." : "";
  const std::string over = fmt::format("Speed-up over {}", counted(first.base()->point->ranks, "rank"));
  page.plots.push_back({"speedup", line_chart("Speed-up", ranks_axis, {over, Axis::Scale::counts}, speedups, hollow)});
  page.plots.push_back({"efficiency", line_chart("Efficiency", ranks_axis, {"Efficiency (%)"}, efficiencies,
                                                 "Bars span the repeats. " + hollow)});
  page.plots.push_back({"hours", line_chart(fmt::format("Cost in {}-hours", findings.unit()), ranks_axis,
                                            {"Hours for a million samples"}, hours, hollow)});
}

void add_step_plots(Page& page, const Findings& findings) {
  std::vector<std::pair<std::string, MemoryByKind>> memories;
  auto place = page.plots.end() - 1;
  for (const Series* series : findings.best) {
    std::vector<Bar> bars;
    for (const Row& row : series->rows) {
      if (row.typical == nullptr) continue;
      bars.push_back(step_bar(row_label(row), row.typical->mean()));
      if (&row == series->base() || &row == series->largest())
        memories.emplace_back(series->scaling + ", " + row_label(row), row.typical->memory);
    }
    const std::string note =
        has_crowded_points(findings) ? "The mean over the ranks. * is oversubscribed." : "The mean over the ranks.";
    place = 1 + page.plots.insert(place, {"step-" + series->scaling,
                                          step_chart("A step: " + findings.label_of(*series), bars, note)});
  }
  page.plots.push_back({"stragglers", host_chart(*findings.best.front()->largest()->typical)});
  page.plots.push_back({"memory", memory_chart(memories)});
}

void add_network_plots(Page& page, const Findings& findings) {
  std::vector<Curve> bandwidths;
  for (const Row& row : findings.best.front()->rows) {
    if (row.typical == nullptr || row.typical->all_reduce.empty()) continue;
    Curve& curve = bandwidths.emplace_back(Curve{row_label(row)});
    for (const AllReduceTiming& timing : row.typical->all_reduce)
      curve.dots.push_back({.x = static_cast<double>(timing.bytes),
                            .y = bus_bytes_per_s(timing, row.point->ranks) / 1e9,
                            .is_hollow = row.is_oversubscribed()});
  }
  if (!bandwidths.empty()) {
    page.plots.push_back(
        {"bandwidth", line_chart("Bus bandwidth of the all-reduce", {"Message size on the wire", Axis::Scale::bytes},
                                 {"Bus bandwidth (GB/s)"}, bandwidths,
                                 "Measured apart from training, with the conversion from and to fp32.")});
  }
  if (findings.projections.empty()) return;
  const Series& weak = **std::ranges::find(findings.best, "weak", &Series::scaling);
  std::vector<Curve> curves{curve_of(weak, "measured", [](const Row& row) { return 100 * row.efficiency; })};
  for (const Projection& projection : findings.projections) {
    Curve& curve = curves.emplace_back(Curve{"predicted: " + projection.network, {}, Curve::Style::predicted});
    for (const Prediction& each : projection.predictions)
      curve.dots.push_back({static_cast<double>(each.ranks), 100 * each.efficiency});
  }
  page.plots.push_back({"prediction", line_chart("Prediction of weak scaling", ranks_axis, {"Efficiency (%)"}, curves,
                                                 fmt::format("Dashed lines are predicted from {}, not measured.",
                                                             counted(findings.projections[0].basis_ranks, "rank")))});
}

}  // namespace

Page study_page(const Findings& findings) {
  Page page{.title = fmt::format("{}: scaling of {} on {}", findings.study.name, findings.study.flag("model"),
                                 findings.study.flag("data")),
            .subtitle = "Nothing is measured yet.",
            .table = results_table(findings)};
  for (const Verdict& verdict : findings.verdicts)
    page.verdict.push_back({verdict.scaling == "weak" ? "Weak scaling." : "Strong scaling.",
                            fmt::format("{}", fmt::join(verdict.sentences, " "))});
  if (!findings.projections.empty())
    page.verdict.push_back({"Predicted weak efficiency, not measured.", predictions_in_words(findings.projections)});
  for (const std::string& caution : findings.cautions) page.verdict.push_back({"", caution});
  page.appendices = {{"Every lost percent", losses_table(findings)},
                     {"Predicted, not measured", predictions_table(findings)},
                     {"Settings", settings_table(findings)}};
  if (findings.best.empty()) return page;

  const Measurement& largest = *findings.best.front()->largest()->typical;
  page.subtitle = machines_of(largest);
  page.appendices.emplace_back("Versions and topology", circumstances_of(largest));
  add_scaling_plots(page, findings);
  add_step_plots(page, findings);
  add_network_plots(page, findings);
  return page;
}

}  // namespace ringfuse::launch
