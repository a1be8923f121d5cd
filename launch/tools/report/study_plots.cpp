#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/study_sections.hpp>

namespace ringfuse::launch {
namespace {

const Axis ranks_axis{"Ranks", Axis::Scale::log2};

std::string row_label(const ResultRow& row) {
  return format_count(row.point->ranks, "rank") + (row.is_undisturbed() ? "" : " *");
}

bool any_measured_row(const StudyAnalysis& analysis, const std::function<bool(const ResultRow&)>& test) {
  return std::ranges::any_of(analysis.series, [&](const Series& series) {
    return std::ranges::any_of(series.rows,
                               [&](const ResultRow& row) { return row.median_run != nullptr && test(row); });
  });
}

std::string note_on_sharing(const StudyAnalysis& analysis, std::string_view mark) {
  const bool is_needed = any_measured_row(analysis, [](const ResultRow& row) { return !row.is_undisturbed(); });
  return is_needed ? fmt::format(" {} shared cores or GPUs.", mark) : "";
}

std::vector<Curve> bandwidth_curves(const Series& series) {
  std::vector<Curve> curves;
  for (const ResultRow& row : series.rows) {
    if (row.median_run == nullptr || row.median_run->all_reduce.empty()) continue;
    Curve& curve = curves.emplace_back(Curve{row_label(row)});
    for (const AllReduceTiming& timing : row.median_run->all_reduce)
      curve.points.push_back({.x = static_cast<double>(timing.bytes),
                              .y = bus_bytes_per_s(timing, row.point->ranks) / 1e9,
                              .is_hollow = !row.is_undisturbed()});
  }
  return curves;
}

}  // namespace

std::vector<Plot> scaling_plots(const StudyAnalysis& analysis) {
  const Series& first = *analysis.best.front();
  const auto baseline = static_cast<double>(first.baseline()->point->ranks);
  const auto most = static_cast<double>(first.rows.back().point->ranks);
  std::vector<Curve> speedups{{"ideal", {{baseline, 1}, {most, most / baseline}}, Curve::Style::reference}};
  std::vector<Curve> efficiencies{{"ideal", {{baseline, 100}, {most, 100}}, Curve::Style::reference}};
  for (const Series& series : analysis.series) {
    speedups.push_back(curve_of(series, analysis.label_of(series), &ResultRow::speedup, &ResultRow::speedup_interval));
    efficiencies.push_back(efficiency_curve(series, analysis.label_of(series)));
  }
  const bool has_bars =
      any_measured_row(analysis, [](const ResultRow& row) { return row.efficiency_interval.has_value(); });
  const std::string note =
      (has_bars ? "Error bars are 95% confidence intervals." : "") + note_on_sharing(analysis, "Hollow markers");
  const std::string over = fmt::format("Speed-up over {}", format_count(first.baseline()->point->ranks, "rank"));
  return {{"speedup", line_chart("Speed-up", ranks_axis, {over, Axis::Scale::log2}, speedups, note)},
          {"efficiency", line_chart("Parallel efficiency", ranks_axis, {"Efficiency (%)"}, efficiencies, note)}};
}

std::vector<Plot> resource_plots(const StudyAnalysis& analysis) {
  const double samples = analysis.study.report.samples();
  std::vector<Curve> hours;
  hours.reserve(analysis.series.size());
  for (const Series& series : analysis.series) {
    hours.push_back(
        curve_of(series, analysis.label_of(series), [&](const ResultRow& row) { return row.node_hours_for(samples); }));
  }
  std::vector<std::pair<std::string, const Measurement*>> runs;
  for (const Series* series : analysis.best) {
    for (const ResultRow& row : series->rows) {
      if (&row == series->baseline() || &row == series->largest())
        runs.emplace_back(series->scaling + ", " + row_label(row), row.median_run);
    }
  }
  return {{"hours", line_chart("Cost of a run", ranks_axis, {"Node-hours"}, hours,
                               fmt::format("For {} samples.{}", format_number(samples),
                                           note_on_sharing(analysis, "Hollow markers")))},
          {"memory", memory_chart(runs)}};
}

std::vector<Plot> step_plots(const StudyAnalysis& analysis) {
  std::vector<Plot> plots;
  for (const Series* series : analysis.best) {
    std::vector<Bar> bars;
    for (const ResultRow& row : series->rows) {
      if (row.median_run != nullptr) bars.push_back(step_bar(row_label(row), row.median_run->mean()));
    }
    plots.push_back(
        {"step-" + series->scaling, step_chart("Step-time breakdown: " + analysis.label_of(*series), bars,
                                               "Mean over the ranks." + note_on_sharing(analysis, "Points with *"))});
  }
  plots.push_back({"stragglers", host_chart(*analysis.best.front()->largest()->median_run)});
  if (const std::vector<Curve> curves = bandwidth_curves(*analysis.best.front()); !curves.empty()) {
    plots.push_back(
        {"bandwidth",
         line_chart("All-reduce bus bandwidth", {"Message size on the wire", Axis::Scale::log2_bytes},
                    {"Bus bandwidth (GB/s)"}, curves, "Timed after the steps, with nothing else running.")});
  }
  return plots;
}

Plot prediction_plot(const StudyAnalysis& analysis) {
  const Series& weak = **std::ranges::find(analysis.best, "weak", &Series::scaling);
  std::vector<Curve> curves{efficiency_curve(weak, "measured")};
  for (const Prediction& prediction : analysis.forecast.predictions) {
    Curve& curve = curves.emplace_back(Curve{"predicted: " + prediction.network, {}, Curve::Style::predicted});
    for (const PredictedPoint& each : prediction.points)
      curve.points.push_back(
          {static_cast<double>(each.ranks), 100 * each.efficiency, 100 * each.band.low, 100 * each.band.high});
  }
  return {"prediction", line_chart("Predicted weak scaling", ranks_axis, {"Efficiency (%)"}, curves,
                                   fmt::format("Dashed lines and their bands are predicted from {}, not measured.",
                                               format_count(analysis.forecast.predictions[0].basis_ranks, "rank")))};
}

}  // namespace ringfuse::launch
