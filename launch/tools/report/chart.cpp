#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>

namespace ringfuse::launch {
namespace {

const char* curve_colour(std::size_t index) { return colour_of(std::array{2, 3, 5, 4, 0, 1, 7}.at(index % 7)); }

std::string stroke_of(Curve::Style style) {
  if (style == Curve::Style::predicted) return R"( stroke-width="2" stroke-dasharray="7 4")";
  if (style == Curve::Style::reference) return R"( stroke-width="1.5" stroke-dasharray="2 3")";
  if (style == Curve::Style::faint) return R"( stroke-opacity="0.4" stroke-linejoin="round")";
  return style == Curve::Style::plain ? R"( stroke-width="1.5" stroke-linejoin="round")" : R"( stroke-width="2")";
}

/// The shapes tell curves apart in print.
void draw_marker(Canvas& canvas, double x, double y, std::size_t index, bool is_hollow) {
  constexpr std::array shapes{"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-3.5-3.5h7v7h-7z", "m0-5l4.5 8h-9z",
                              "m0-5l5 5-5 5-5-5z"};
  canvas.add(fmt::format(R"(<path d="M{:.1f} {:.1f}{}" fill="{}" stroke="{}" stroke-width="1.5"/>)", x, y,
                         shapes.at(index % shapes.size()), is_hollow ? "#fff" : curve_colour(index),
                         curve_colour(index)));
}

void draw_band(Canvas& canvas, const PlotArea& area, const Curve& curve, const char* colour) {
  std::string upper;
  std::string lower;
  for (const DataPoint& point : curve.points) {
    if (point.high <= 0) continue;
    upper += fmt::format("{:.1f} {:.1f} ", area.at_x(point.x), area.at_y(point.high));
    lower.insert(0, fmt::format("{:.1f} {:.1f} ", area.at_x(point.x), area.at_y(point.low)));
  }
  if (!upper.empty())
    canvas.add(fmt::format(R"(<path d="M{}{}z" fill="{}" fill-opacity="0.18"/>)", upper, lower, colour));
}

void draw_curve(Canvas& canvas, const PlotArea& area, const Curve& curve, std::size_t index) {
  const char* colour = curve.style == Curve::Style::reference ? "#555" : curve_colour(index);
  const bool has_markers = curve.style == Curve::Style::measured || curve.points.size() == 1;
  const bool has_band = curve.style == Curve::Style::predicted;
  if (has_band) draw_band(canvas, area, curve, colour);
  std::string polyline;
  for (const DataPoint& point : curve.points)
    polyline += fmt::format("{:.1f},{:.1f} ", area.at_x(point.x), area.at_y(point.y));
  canvas.add(
      fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"{}/>)", polyline, colour, stroke_of(curve.style)));
  for (const DataPoint& point : curve.points) {
    if (point.high > point.low && !has_band) {
      canvas.add(fmt::format(R"(<path d="M{:.1f} {:.1f}h8m-4 0V{:.1f}m-4 0h8" stroke="{}" fill="none"/>)",
                             area.at_x(point.x) - 4, area.at_y(point.low), area.at_y(point.high), colour));
    }
    if (has_markers && curve.style != Curve::Style::reference)
      draw_marker(canvas, area.at_x(point.x), area.at_y(point.y), index, point.is_hollow);
  }
  if (curve.label.empty()) return;
  const auto [x, y] = canvas.legend_entry(curve.label);
  canvas.line(x, y, x + 24, y, colour, stroke_of(curve.style));
  if (curve.style == Curve::Style::measured) draw_marker(canvas, x + 12, y, index, /*is_hollow=*/false);
}

void draw_mark(Canvas& canvas, const PlotArea& area, const ChartMark& mark) {
  std::set<double> columns;  // However many places there are, a pixel is drawn once.
  for (const double place : mark.places) {
    if (place >= area.x.low && place <= area.x.high) columns.insert(std::round(area.at_x(place)));
  }
  if (columns.empty()) return;
  const auto [x, y] = canvas.legend_entry(mark.label);
  if (mark.style == ChartMark::Style::failure) {
    const auto cross = [](double at_x, double at_y) {
      return fmt::format("M{:.0f} {:.0f}l6 6m0-6l-6 6", at_x - 3, at_y - 3);
    };
    std::string crosses = cross(x + 16, y);
    for (const double column : columns) crosses += cross(column, area.top - 6);
    canvas.add(fmt::format(R"(<path d="{}" stroke="#B00020" stroke-width="1.5" fill="none"/>)", crosses));
    return;
  }
  const bool is_best = mark.style == ChartMark::Style::best;
  const char* colour = is_best ? "#007A59" : "#555";
  const char* stroke =
      is_best ? R"( stroke-width="1.5" stroke-dasharray="5 3")" : R"( stroke-width="1.5" stroke-dasharray="2 3")";
  for (const double column : columns) canvas.line(column, area.top, column, area.bottom, colour, stroke);
  canvas.line(x, y, x + 24, y, colour, stroke);
}

}  // namespace

const char* colour_of(std::size_t index) {
  constexpr std::array colours{"#E69F00", "#56B4E9", "#0072B2", "#D55E00", "#CC79A7", "#009E73", "#F0E442", "#888888"};
  return colours.at(index % colours.size());
}

std::string line_chart(const std::string& title, const Axis& x, const Axis& y, const std::vector<Curve>& curves,
                       const std::string& note, const std::vector<ChartMark>& marks, double width) {
  std::vector<Curve> shown = curves;
  std::vector<double> xs;
  std::vector<double> ys;
  for (Curve& curve : shown) {
    std::erase_if(curve.points, [&](const DataPoint& point) { return !x.can_show(point.x) || !y.can_show(point.y); });
    for (const DataPoint& point : curve.points) {
      xs.push_back(point.x);
      ys.push_back(point.y);
      if (point.high > point.low) ys.insert(ys.end(), {point.low, point.high});
    }
  }
  Canvas canvas(title, width);
  const PlotArea area =
      canvas.axes(layout_for(x, xs), x.title, layout_for(y, ys), y.title, std::min(226.0, 0.45 * width));
  std::size_t index = 0;
  for (const Curve& curve : shown) {
    if (curve.points.empty()) continue;
    draw_curve(canvas, area, curve, curve.colour.value_or(index));
    if (curve.style != Curve::Style::reference) ++index;
  }
  for (const ChartMark& mark : marks) draw_mark(canvas, area, mark);
  return canvas.finish(note);
}

std::string bar_chart(const std::string& title, const std::string& axis, const std::vector<std::string>& layers,
                      const std::vector<Bar>& bars, const std::string& note, double width) {
  const auto sum_of = [](const Bar& bar) { return std::accumulate(bar.values.begin(), bar.values.end(), 0.0); };
  const double label_width = 0.4 * width;
  double left = 40;
  double longest = 0;
  for (const Bar& bar : bars) {
    left = std::max(left, 24 + std::min(width_of_text(bar.label), label_width));
    longest = std::max(longest, sum_of(bar));
  }
  const AxisLayout layout(Axis::Scale::from_zero, 0, longest);
  const double right = width - 64;
  constexpr double top = 40;
  const double pitch = std::clamp(230 / static_cast<double>(std::max<std::size_t>(bars.size(), 1)), 19.0, 38.0);
  const double bottom = top + pitch * static_cast<double>(bars.size());

  Canvas canvas(title, width);
  canvas.bottom_axis(layout, axis, left, right, top, bottom);
  double middle = top + pitch / 2;
  for (const Bar& bar : bars) {
    canvas.text(left - 8, middle + 4, elide(bar.label, label_width), R"( text-anchor="end")");
    double x = left;
    for (std::size_t layer = 0; layer < bar.values.size(); ++layer) {
      const double length = (right - left) * layout.position_of(bar.values[layer]);
      canvas.box(std::exchange(x, x + length), middle - 0.36 * pitch, length, 0.72 * pitch,
                 colour_of(layers.size() > 1 ? layer : 2));
    }
    canvas.text(x + 5, middle + 4, format_number(sum_of(bar)));
    middle += pitch;
  }
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    if (layers.size() == 1 || std::ranges::none_of(bars, [&](const Bar& bar) { return bar.values[layer] > 0; }))
      continue;
    const auto [x, y] = canvas.legend_entry(layers[layer]);
    canvas.box(x + 10, y - 6, 14, 12, colour_of(layer));
  }
  return canvas.finish(note);
}

}  // namespace ringfuse::launch
