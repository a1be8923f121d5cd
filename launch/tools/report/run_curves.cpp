#include <algorithm>
#include <functional>
#include <span>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/run_sections.hpp>

namespace ringfuse::launch {
namespace {

using Points = std::vector<DataPoint>;

constexpr std::size_t max_rmse_charts = 11;
constexpr std::size_t training_colour = 0;
constexpr std::size_t validation_colour = 1;

Points logged_points(const StoredLog& log, const auto& value_of) {
  Points points;
  for (const LoggedStep& line : log.lines) {
    if (const double value = std::invoke(value_of, line); Axis().can_show(value)) points.push_back({line.step, value});
  }
  return points;
}

std::vector<double> steps_where(const StoredLog& log, const auto& matches) {
  std::vector<double> steps;
  for (const LoggedStep& line : log.lines) {
    if (matches(line)) steps.push_back(line.step);
  }
  return steps;
}

/// One of `count` windows that differ in length by one point at most.
std::span<const DataPoint> window_of(const Points& points, std::size_t index, std::size_t count) {
  const std::size_t start = index * points.size() / count;
  return std::span(points).subspan(start, (index + 1) * points.size() / count - start);
}

/// Keeps both ends, and the lowest and the highest value of each window, so that no spike is lost.
Points downsample(const Points& points) {
  constexpr std::size_t windows = 400;
  if (points.size() <= 2 * windows) return points;
  Points kept{points.front()};
  for (std::size_t index = 0; index < windows; ++index) {
    const auto [low, high] = std::ranges::minmax(window_of(points, index, windows), {}, &DataPoint::y);
    kept.insert(kept.end(), {low.x < high.x ? low : high, low.x < high.x ? high : low});
  }
  kept.push_back(points.back());
  return kept;
}

/// The median of each window shows the trend of a noisy curve, and a spike does not move it.
Points window_medians(const Points& points, std::size_t windows) {
  Points medians;
  for (std::size_t index = 0; index < windows; ++index) {
    const std::span<const DataPoint> window = window_of(points, index, windows);
    Points sorted(window.begin(), window.end());
    const auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle, {}, &DataPoint::y);
    medians.push_back({window[window.size() / 2].x, middle->y});
  }
  return medians;
}

std::vector<Curve> noisy_curves(const std::string& label, const Points& points) {
  if (points.size() < 150) return {{label, points, Curve::Style::plain, training_colour}};
  return {{label.empty() ? "logged" : label, downsample(points), Curve::Style::faint, training_colour},
          {"median", window_medians(points, std::min<std::size_t>(points.size() / 8, 100)), Curve::Style::plain,
           training_colour}};
}

Curve validation_curve(const std::string& label, const Points& points) {
  return {label, downsample(points), points.size() <= 16 ? Curve::Style::measured : Curve::Style::plain,
          validation_colour};
}

/// Logarithmic if a linear axis would flatten most of the curves.
Axis value_axis(const std::string& title, const std::vector<Curve>& curves) {
  double min = INFINITY;
  double max = -INFINITY;
  for (const Curve& curve : curves) {
    for (const DataPoint& point : curve.points) {
      min = std::min(min, point.y);
      max = std::max(max, point.y);
    }
  }
  if (const Axis axis{title + " (log scale)", Axis::Scale::log10}; axis.can_show(min) && max > 8 * min) return axis;
  return {title, min < max ? Axis::Scale::linear : Axis::Scale::from_zero};
}

/// All of a run's charts cover the same steps, and show where it resumed or diverged.
std::string chart_over_steps(const StoredRun& run, const std::string& title, const Axis& y,
                             const std::vector<Curve>& curves, std::vector<ChartMark> marks = {},
                             const std::string& note = "") {
  if (const double resumed = run.number("resumed_from_step"); resumed > 0) marks.push_back({"resumed", {resumed}});
  if (!run.is_finished) marks.push_back({"last healthy step", {run.diverged_after}});
  return line_chart(title, {"Step", Axis::Scale::steps, {run.last_logged_step()}}, y, curves, note, marks);
}

ChartMark best_step_mark(const StoredRun& run) {
  return {"best: step " + format_result(run.best.step), {run.best.step}, ChartMark::Style::best};
}

void add_loss_plots(PageSection& section, const StoredRun& run) {
  Points training = logged_points(run.training, &LoggedStep::loss);
  Points validation = logged_points(run.validation, &LoggedStep::loss);
  // A run without a log of validations still has its final one.
  if (run.validation.lines.empty() && run.result.step <= run.last_logged_step() && run.result.step >= 0 &&
      Axis().can_show(run.result.loss))
    validation.push_back({run.result.step, run.result.loss});
  ChartMark failures{"no finite loss", {}, ChartMark::Style::failure};
  for (const StoredLog* log : {&run.training, &run.validation}) {
    const auto steps = steps_where(*log, [](const LoggedStep& line) { return !Axis().can_show(line.loss); });
    failures.places.insert(failures.places.end(), steps.begin(), steps.end());
  }
  const auto add = [&](const char* name, const std::string& title) {
    std::vector<Curve> curves = noisy_curves("training", training);
    curves.push_back(validation_curve("validation", validation));
    section.plots.push_back(
        {name, chart_over_steps(run, title, value_axis("Loss", curves), curves, {best_step_mark(run), failures},
                                run.has_standardised_targets() ? "On standardised targets." : "")});
  };
  add("loss", "Loss");

  // A loss that blows up flattens the rest of the curve, even on a logarithmic axis.
  const double limit = training.empty() ? 0 : 3 * training.front().y;
  const auto blows_up = [&](const DataPoint& point) { return point.y > 100 * limit; };
  if (limit <= 0 || (std::ranges::none_of(training, blows_up) && std::ranges::none_of(validation, blows_up))) return;
  for (Points* points : {&training, &validation})
    std::erase_if(*points, [&](const DataPoint& point) { return point.y > limit; });
  add("loss-detail", "Loss, without values above " + format_number(limit));
}

void add_accuracy_plot(PageSection& section, const StoredRun& run) {
  const Points points = logged_points(run.validation, [](const LoggedStep& line) { return 100 * line.accuracy; });
  if (points.empty()) return;
  const std::vector<Curve> curves{validation_curve("", points)};
  const bool is_flat = std::ranges::all_of(points, [&](const DataPoint& point) { return point.y == points[0].y; });
  const Axis axis{run.is_language_model() ? "Next-token accuracy (%)" : "Accuracy (%)",
                  is_flat ? Axis::Scale::from_zero : Axis::Scale::linear};
  section.plots.push_back(
      {"accuracy", chart_over_steps(run, "Validation accuracy", axis, curves, {best_step_mark(run)})});
}

/// Each target gets a chart, since their units differ.
void add_rmse_plots(PageSection& section, const StoredRun& run) {
  const NamedNumbers& targets = run.result.rmse;
  for (std::size_t target = 0; target < std::min(targets.size(), max_rmse_charts); ++target) {
    const std::string& name = targets[target].first;
    const Points points = logged_points(run.validation, [&](const LoggedStep& line) {
      const auto found = std::ranges::find(line.rmse, name, &NamedNumbers::value_type::first);
      return found != line.rmse.end() ? found->second : NAN;
    });
    if (points.empty()) continue;
    const std::vector<Curve> curves{validation_curve("", points)};
    section.plots.push_back(
        {fmt::format("rmse-{}", target + 1),
         chart_over_steps(run, "Validation RMSE: " + name, value_axis("RMSE", curves), curves, {best_step_mark(run)})});
  }
  if (targets.size() > max_rmse_charts && !run.validation.lines.empty())
    section.text = fmt::format("The RMSE is drawn for the first {} of {}.", max_rmse_charts,
                               format_count(std::ssize(targets), "target"));
}

Plot loss_scale_plot(const StoredRun& run, const Points& scales) {
  const ChartMark skipped{"skipped step",
                          steps_where(run.training, [](const LoggedStep& line) { return line.skipped == 1; }),
                          ChartMark::Style::failure};
  std::string note;
  if (run.setting("--loss-scale") == "none") {
    note = "The loss is scaled only in fp16.";
  } else if (const double total = run.number("skipped_steps"); total > static_cast<double>(skipped.places.size())) {
    note = fmt::format("Skipped steps: {} in all, and {} among the logged ones.", format_number(total),
                       format_integer(std::ssize(skipped.places)));
  }
  // A margin keeps a constant scale off the chart's edges.
  const auto [lowest, highest] = std::ranges::minmax(scales, {}, &DataPoint::y);
  Axis axis{"Loss scale", Axis::Scale::log2};
  if (axis.can_show(lowest.y)) axis.includes = {lowest.y / 2, highest.y * 2};
  return {"loss_scale",
          chart_over_steps(run, "Loss scale", axis, {{"", downsample(scales), Curve::Style::plain}}, {skipped}, note)};
}

}  // namespace

PageSection learning_curves(const StoredRun& run) {
  PageSection section{"Learning curves"};
  if (run.training.lines.empty() && run.validation.lines.empty()) return section;
  add_loss_plots(section, run);
  add_accuracy_plot(section, run);
  add_rmse_plots(section, run);
  return section;
}

PageSection step_curves(const StoredRun& run) {
  PageSection section{"Training steps"};
  if (const Points rates = logged_points(run.training, &LoggedStep::learning_rate); !rates.empty()) {
    section.plots.push_back({"lr", chart_over_steps(run, "Learning rate", {"Learning rate"},
                                                    {{"", downsample(rates), Curve::Style::plain}})});
  }
  if (const Points norms = logged_points(run.training, &LoggedStep::gradient_norm); !norms.empty()) {
    const std::vector<Curve> curves = noisy_curves("", norms);
    const ChartMark failures{
        "not finite", steps_where(run.training, [](const LoggedStep& line) { return std::isnan(line.gradient_norm); }),
        ChartMark::Style::failure};
    section.plots.push_back({"grad_norm", chart_over_steps(run, "Gradient norm, before clipping",
                                                           value_axis("Norm", curves), curves, {failures})});
  }
  if (const Points scales = logged_points(run.training, &LoggedStep::loss_scale); !scales.empty())
    section.plots.push_back(loss_scale_plot(run, scales));
  const bool counts_tokens = run.is_language_model();
  const Points speeds =
      logged_points(run.training, counts_tokens ? &LoggedStep::tokens_per_s : &LoggedStep::samples_per_s);
  if (!speeds.empty()) {
    section.plots.push_back(
        {"samples_per_s",
         chart_over_steps(run, "Throughput", {counts_tokens ? "Tokens/s" : "Samples/s"}, noisy_curves("", speeds))});
  }
  return section;
}

}  // namespace ringfuse::launch
