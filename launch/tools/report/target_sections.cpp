#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/run_sections.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::size_t max_listed_targets = 200;

std::string format_r2(double r2) { return r2 > -1000 ? fmt::format("{:.4f}", r2) : format_result(r2); }

void draw_dots(Canvas& canvas, const PlotArea& area, const std::vector<DataPoint>& points) {
  // The dots of one path do not darken each other. Several paths show the density, in far fewer bytes than circles.
  std::array<std::string, 8> paths;
  for (std::size_t index = 0; index < points.size(); ++index)
    paths[index % paths.size()] +=
        fmt::format("M{:.0f} {:.0f}h0", area.at_x(points[index].x), area.at_y(points[index].y));
  const bool are_many = points.size() > 300;
  for (const std::string& path : paths) {
    if (path.empty()) continue;
    canvas.add(
        fmt::format(R"(<path d="{}" stroke="#0072B2" stroke-linecap="round" stroke-width="{}" stroke-opacity="{}"/>)",
                    path, are_many ? 3.5 : 5.5, are_many ? 0.35 : 0.65));
  }
}

std::string scatter_chart(const StoredTarget& target, const char* counted, double width) {
  const Axis axis{"", Axis::Scale::linear};
  std::vector<DataPoint> points;
  std::vector<double> values;
  for (std::size_t index = 0; index < target.actual.size(); ++index) {
    const DataPoint point{target.actual[index], target.predicted[index]};
    if (!axis.can_show(point.x) || !axis.can_show(point.y)) continue;
    points.push_back(point);
    values.insert(values.end(), {point.x, point.y});
  }
  const AxisLayout layout = layout_for(axis, values);  // For both axes, so that a perfect model lies on the diagonal.
  Canvas canvas(target.name, width);
  const PlotArea area = canvas.axes(layout, "True", layout, "Predicted", width - 110);
  draw_dots(canvas, area, points);
  canvas.line(area.left, area.bottom, area.right, area.top, "#333", R"( stroke-dasharray="5 4")");
  const auto drawn = static_cast<double>(points.size());
  return canvas.finish(fmt::format(
      "RMSE {}{}{}", format_result(target.rmse), std::isfinite(target.r2) ? ", R² " + format_r2(target.r2) : "",
      drawn < target.count ? fmt::format("; {} of {} {}", format_number(drawn), format_number(target.count), counted)
                           : ""));
}

/// A run that has not ended has only the RMSE of its validations.
Table errors_table(const StoredRun& run) {
  const std::map<std::string, double> at_best(run.best.rmse.begin(), run.best.rmse.end());
  const bool shows_best = !at_best.empty() && run.best.step != run.result.step;
  Table table{{"Target", "RMSE"}};
  if (!run.targets.empty())
    table[0].insert(table[0].end(), {"MAE", "R²", run.are_targets_fields ? "Values" : "Samples"});
  for (const StoredTarget& target : run.targets) {
    table.push_back({target.name, format_result(target.rmse), format_result(target.mae), format_r2(target.r2),
                     format_result(target.count)});
  }
  if (run.targets.empty()) {
    for (const auto& [name, rmse] : run.result.rmse) table.push_back({name, format_result(rmse)});
  }
  if (!shows_best) return table;
  table[0].emplace_back("RMSE at the best step");
  for (auto row = table.begin() + 1; row != table.end(); ++row)
    row->push_back(at_best.contains(row->front()) ? format_result(at_best.at(row->front())) : "-");
  return table;
}

}  // namespace

std::vector<PageSection> target_sections(const StoredRun& run) {
  if (!run.is_regression()) return {};
  Table table = errors_table(run);
  const std::size_t targets = table.size() - 1;
  PageSection errors{.heading = "Predictions",
                     .text = run.is_finished
                                 ? describe_evaluation(run)
                                 : fmt::format("Of the validation at step {}.", format_result(run.result.step)),
                     .columns = PageSection::Columns::one};
  errors.text += " The errors are in the data's units.";
  if (targets > max_listed_targets) {
    table.resize(max_listed_targets + 1);
    errors.text += fmt::format(" Listed are the first {} of {} targets; the run's JSON files have all.",
                               max_listed_targets, format_integer(static_cast<std::int64_t>(targets)));
  }
  errors.tables = {{"", table}};

  const bool are_many = targets > 4;
  PageSection plots{.text = "Predicted against true values. A perfect model lies on the dashed line.",
                    .columns = are_many ? PageSection::Columns::three : PageSection::Columns::two};
  for (std::size_t index = 0; index < run.targets.size(); ++index) {
    if (run.targets[index].actual.empty()) continue;
    plots.plots.push_back({fmt::format("predicted-{}", index + 1),
                           scatter_chart(run.targets[index], run.are_targets_fields ? "values" : "samples",
                                         are_many ? 350 : chart_width)});
  }
  if (plots.plots.size() < targets)
    plots.text += fmt::format(" The evaluation kept samples of {} of the targets.", plots.plots.size());
  return {errors, plots};
}

}  // namespace ringfuse::launch
