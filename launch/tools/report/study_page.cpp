#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>

namespace ringfuse::launch {
namespace {

const Axis ranks_axis{"Ranks", Axis::Scale::log2};

std::string row_label(const ResultRow& row) {
  return format_count(row.point->ranks, "rank") + (row.is_oversubscribed() ? " *" : "");
}

bool has_oversubscribed_points(const StudyAnalysis& analysis) {
  return std::ranges::any_of(analysis.series, [](const Series& series) {
    return std::ranges::any_of(series.rows, &ResultRow::is_oversubscribed);
  });
}

std::string describe_predictions(const std::vector<Prediction>& predictions) {
  std::vector<std::string> sentences;
  for (const Prediction& prediction : predictions) {
    const std::vector<PredictedPoint>& all = prediction.points;
    const auto drop =
        std::ranges::find_if(all, [](const PredictedPoint& each) { return each.efficiency < efficiency_threshold; });
    const auto at = [](const PredictedPoint& each) {
      return fmt::format("{:.0f}% at {}", 100 * each.efficiency, format_count(each.ranks, "rank"));
    };
    sentences.push_back(fmt::format("With {}: {}{}.", prediction.network, drop >= all.end() - 1 ? "" : at(*drop) + ", ",
                                    at(all.back())));
  }
  for (const Prediction& prediction : predictions) {
    for (const std::string& caveat : prediction.caveats) {
      if (std::ranges::count(sentences, caveat) == 0) sentences.push_back(caveat);
    }
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

Table results_table(const StudyAnalysis& analysis) {
  Table table{{"Scaling", "Ranks", "Nodes", "Global batch", "Samples/s", "Step (ms)", "Speed-up", "Efficiency",
               "Spread", "Note"}};
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) {
      std::vector<std::string>& cells = table.emplace_back(table[0].size(), "-");
      cells[0] = analysis.label_of(series);
      cells[1] = format_integer(row.point->ranks);
      cells[3] = format_integer(row.point->global_batch);
      cells[9] = row.status() != "measured" ? row.status() : row.point->failure.empty() ? "" : "a repeat failed";
      if (row.median_run == nullptr) continue;
      cells[2] = format_integer(row.median_run->nodes);
      cells[4] = format_number(row.median_run->samples_per_s());
      cells[5] = format_number(1000 * row.median_run->step_seconds());
      cells[6] = fmt::format("{:.2f}", row.speedup);
      cells[7] = fmt::format("{:.0f}%", 100 * row.efficiency);
      if (row.point->runs.size() > 1)
        cells[8] = fmt::format("{:.0f}-{:.0f}%", 100 * row.min_efficiency, 100 * row.max_efficiency);
    }
  }
  return table;
}

Table efficiency_loss_table(const StudyAnalysis& analysis) {
  Table table{{"Scaling", "Ranks", "Total"}};
  table[0].insert(table[0].end(), phase_titles.begin(), phase_titles.end());
  const auto points = [](double share) { return fmt::format("{:.1f}", std::abs(share) < 5e-4 ? 0 : 100 * share); };
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) {
      if (row.median_run == nullptr || &row == series.baseline()) continue;
      table.push_back({analysis.label_of(series), format_integer(row.point->ranks), points(row.lost.sum())});
      std::ranges::transform(row.lost.values, std::back_inserter(table.back()), points);
    }
  }
  return table;
}

Table predictions_table(const StudyAnalysis& analysis) {
  Table table{{"Ranks"}};
  for (const Prediction& prediction : analysis.predictions) {
    table[0].insert(table[0].end(), {prediction.network + ": step (ms)", "Efficiency"});
    table.resize(prediction.points.size() + 1);
    for (std::size_t index = 0; index < prediction.points.size(); ++index) {
      const PredictedPoint& each = prediction.points[index];
      std::vector<std::string>& cells = table[index + 1];
      if (cells.empty()) cells.push_back(format_integer(each.ranks));
      cells.insert(cells.end(),
                   {format_number(1000 * each.step_seconds), fmt::format("{:.0f}%", 100 * each.efficiency)});
    }
  }
  return table;
}

Table settings_table(const StudyAnalysis& analysis) {
  const Study& study = analysis.study;
  Table table{{"Item", "Value"}};
  for (const auto& [name, value] : study.flags) table.push_back({"--" + name, value});
  if (study.threads > 0) table.push_back({"--threads", fmt::format("{} per rank, at every point", study.threads)});
  for (const std::string& scaling : study.scalings) {
    table.push_back({fmt::format("Batch size, {} scaling", scaling),
                     scaling == "weak" ? format_integer(study.batch_size) + " per rank"
                                       : format_integer(study.global_batch) + " global"});
  }
  table.push_back(
      {"Repeats",
       fmt::format("{}; the median run is shown, and the spread is from the slowest to the fastest", study.repeats)});
  for (const std::string& launcher : study.launchers) table.push_back({"Launcher", launcher});
  table.push_back({fmt::format("{}-hours used", analysis.unit() == "GPU" ? "GPU" : "Rank"),
                   format_number(rank_hours_spent(study))});
  return table;
}

void add_scaling_plots(Page& page, const StudyAnalysis& analysis) {
  std::vector<Curve> speedups;
  std::vector<Curve> efficiencies;
  std::vector<Curve> hours;
  for (const Series& series : analysis.series) {
    const std::string label = analysis.label_of(series);
    speedups.push_back(curve_of(series, label, &ResultRow::speedup));
    efficiencies.push_back(curve_of(
        series, label, [](const ResultRow& row) { return 100 * row.efficiency; }, /*spread=*/true));
    hours.push_back(curve_of(series, label, &ResultRow::rank_hours_per_million_samples));
  }
  const Series& first = *analysis.best.front();
  const auto baseline = static_cast<double>(first.baseline()->point->ranks);
  const auto most = static_cast<double>(first.rows.back().point->ranks);
  speedups.insert(speedups.begin(), {"ideal", {{baseline, 1}, {most, most / baseline}}, Curve::Style::reference});
  efficiencies.insert(efficiencies.begin(), {"ideal", {{baseline, 100}, {most, 100}}, Curve::Style::reference});
  const std::string hollow = has_oversubscribed_points(analysis) ? "Hollow markers are oversubscribed." : "";
  const std::string over = fmt::format("Speed-up over {}", format_count(first.baseline()->point->ranks, "rank"));
  page.plots.push_back({"speedup", line_chart("Speed-up", ranks_axis, {over, Axis::Scale::log2}, speedups, hollow)});
  page.plots.push_back({"efficiency", line_chart("Parallel efficiency", ranks_axis, {"Efficiency (%)"}, efficiencies,
                                                 "Error bars span the repeats. " + hollow)});
  page.plots.push_back({"hours", line_chart(fmt::format("Cost in {}-hours", analysis.unit()), ranks_axis,
                                            {"Hours per million samples"}, hours, hollow)});
}

void add_step_plots(Page& page, const StudyAnalysis& analysis) {
  std::vector<std::pair<std::string, MemoryByKind>> memories;
  auto place = page.plots.end() - 1;
  for (const Series* series : analysis.best) {
    std::vector<Bar> bars;
    for (const ResultRow& row : series->rows) {
      if (row.median_run == nullptr) continue;
      bars.push_back(step_bar(row_label(row), row.median_run->mean()));
      if (&row == series->baseline() || &row == series->largest())
        memories.emplace_back(series->scaling + ", " + row_label(row), row.median_run->memory);
    }
    const std::string note = has_oversubscribed_points(analysis) ? "Mean over the ranks. * marks oversubscribed points."
                                                                 : "Mean over the ranks.";
    place =
        1 + page.plots.insert(place, {"step-" + series->scaling,
                                      step_chart("Step-time breakdown: " + analysis.label_of(*series), bars, note)});
  }
  page.plots.push_back({"stragglers", host_chart(*analysis.best.front()->largest()->median_run)});
  page.plots.push_back({"memory", memory_chart(memories)});
}

void add_network_plots(Page& page, const StudyAnalysis& analysis) {
  std::vector<Curve> bandwidths;
  for (const ResultRow& row : analysis.best.front()->rows) {
    if (row.median_run == nullptr || row.median_run->all_reduce.empty()) continue;
    Curve& curve = bandwidths.emplace_back(Curve{row_label(row)});
    for (const AllReduceTiming& timing : row.median_run->all_reduce)
      curve.points.push_back({.x = static_cast<double>(timing.bytes),
                              .y = bus_bytes_per_s(timing, row.point->ranks) / 1e9,
                              .is_hollow = row.is_oversubscribed()});
  }
  if (!bandwidths.empty()) {
    page.plots.push_back(
        {"bandwidth", line_chart("All-reduce bus bandwidth", {"Message size on the wire", Axis::Scale::log2_bytes},
                                 {"Bus bandwidth (GB/s)"}, bandwidths,
                                 "Timed separately from training. Includes the conversion from and to fp32.")});
  }
  if (analysis.predictions.empty()) return;
  const Series& weak = **std::ranges::find(analysis.best, "weak", &Series::scaling);
  std::vector<Curve> curves{curve_of(weak, "measured", [](const ResultRow& row) { return 100 * row.efficiency; })};
  for (const Prediction& prediction : analysis.predictions) {
    Curve& curve = curves.emplace_back(Curve{"predicted: " + prediction.network, {}, Curve::Style::predicted});
    for (const PredictedPoint& each : prediction.points)
      curve.points.push_back({static_cast<double>(each.ranks), 100 * each.efficiency});
  }
  page.plots.push_back(
      {"prediction", line_chart("Predicted weak scaling", ranks_axis, {"Efficiency (%)"}, curves,
                                fmt::format("Dashed lines are predicted from {}, not measured.",
                                            format_count(analysis.predictions[0].basis_ranks, "rank")))});
}

}  // namespace

Page study_page(const StudyAnalysis& analysis) {
  Page page{.title = fmt::format("{}: scaling of {} on {}", analysis.study.name, analysis.study.flag("model"),
                                 analysis.study.flag("data")),
            .subtitle = "No point has been measured yet.",
            .table = results_table(analysis)};
  for (const ScalingSummary& summary : analysis.summaries)
    page.summary.push_back({summary.scaling == "weak" ? "Weak scaling." : "Strong scaling.",
                            fmt::format("{}", fmt::join(summary.sentences, " "))});
  if (!analysis.predictions.empty())
    page.summary.push_back(
        {"Predicted weak-scaling efficiency (not measured).", describe_predictions(analysis.predictions)});
  for (const std::string& warning : analysis.warnings) page.summary.push_back({"", warning});
  page.appendices = {{"Efficiency loss by phase, in percentage points", efficiency_loss_table(analysis)},
                     {"Predicted weak scaling (not measured)", predictions_table(analysis)},
                     {"Settings", settings_table(analysis)}};
  if (analysis.best.empty()) return page;

  const Measurement& largest = *analysis.best.front()->largest()->median_run;
  page.subtitle = describe_hardware(largest);
  page.appendices.emplace_back("Hardware and software", environment_table(largest));
  add_scaling_plots(page, analysis);
  add_step_plots(page, analysis);
  add_network_plots(page, analysis);
  return page;
}

}  // namespace ringfuse::launch
