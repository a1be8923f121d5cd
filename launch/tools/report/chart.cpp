#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/chart.hpp>

namespace ringfuse::launch {
namespace {

constexpr double chart_width = 560;
constexpr double chart_margin = 16;
constexpr double letter_width = 7.4;  ///< Enough for the wide sans-serif fonts of Linux, at 13 px.

/// The Okabe-Ito palette, which colour-blind readers can tell apart.
const char* colour_of(std::size_t index) {
  constexpr std::array colours{"#E69F00", "#56B4E9", "#0072B2", "#D55E00", "#CC79A7", "#009E73", "#F0E442", "#888888"};
  return colours.at(index % colours.size());
}

const char* curve_colour(std::size_t index) { return colour_of(std::array{2, 3, 5, 4, 0, 1, 7}.at(index % 7)); }

constexpr std::string_view svg_opening = R"(<svg xmlns="http://www.w3.org/2000/svg" width=")";
constexpr std::string_view svg_attributes =
    R"(role="img" font-family="Helvetica, Arial, sans-serif" font-size="13"><title>)";

/// Shortens text to `width`. It keeps both ends, since names tend to differ there.
std::string elide(const std::string& text, double width) {
  const auto letters = static_cast<std::size_t>(width / letter_width);
  if (text.size() <= letters) return text;
  const auto boundary = [&](std::size_t place) {
    while (place < text.size() && static_cast<unsigned char>(text[place]) >> 6U == 2) ++place;
    return place;
  };
  return text.substr(0, boundary(letters / 2 - 1)) + "…" + text.substr(boundary(text.size() - letters / 2));
}

double width_of_text(const std::string& text) { return letter_width * static_cast<double>(text.size()); }

class Canvas {
 public:
  explicit Canvas(const std::string& title) : title_(title) {
    text(chart_margin, 24, elide(title, chart_width - 90), R"( font-size="15" font-weight="bold")");
  }

  void add(const std::string& element) { body_ += element + '\n'; }

  void text(double x, double y, const std::string& words, std::string_view attributes = "") {
    add(fmt::format(R"(<text x="{:.1f}" y="{:.1f}"{}>{}</text>)", x, y, attributes, escape_markup(words)));
  }

  void line(double x1, double y1, double x2, double y2, const char* colour, std::string_view attributes = "") {
    add(fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"{}/>)", x1, y1, x2, y2, colour, attributes));
  }

  void box(double x, double y, double width, double height, const char* colour) {
    add(fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)", x, y, width, height,
                    colour));
  }

  /// The ticks, the grid and the title of a horizontal axis. The legend follows below.
  void bottom_axis(const AxisLayout& layout, const std::string& title, double left, double right, double top,
                   double bottom) {
    for (const auto& [value, label] : layout.ticks) {
      const double x = std::lerp(left, right, layout.position_of(value));
      line(x, top, x, bottom + 4, "#ddd");
      text(x, bottom + 19, label, R"( text-anchor="middle")");
    }
    line(left, bottom, right, bottom, "#000");
    text((left + right) / 2, bottom + 39, title, R"( text-anchor="middle")");
    y_ = bottom + 64;
  }

  /// Writes the label, and returns where its symbol starts, which is 24 px wide.
  std::pair<double, double> legend_entry(const std::string& label) {
    const std::string shown = elide(label, chart_width - 70);
    if (x_ > chart_margin && x_ + 30 + width_of_text(shown) > chart_width - chart_margin) new_line();
    text(x_ + 30, y_, shown);
    return {std::exchange(x_, x_ + 44 + width_of_text(shown)), y_ - 4.5};
  }

  std::string finish(const std::string& note) {
    if (x_ > chart_margin) new_line();
    if (!note.empty()) {
      text(chart_margin, y_, note, R"( fill="#555" font-size="12")");
      new_line();
    }
    return fmt::format(
        R"({4}{0}" height="{1:.0f}" viewBox="0 0 {0} {1:.0f}" {5}{2}</title><rect width="100%" height="100%" fill="#fff"/>)"
        "\n{3}</svg>\n",
        chart_width, y_ - 8, escape_markup(title_), body_, svg_opening, svg_attributes);
  }

 private:
  void new_line() {
    x_ = chart_margin;
    y_ += 20;
  }

  std::string title_;
  std::string body_;
  double x_ = chart_margin;
  double y_ = 0;
};

std::string stroke_of(Curve::Style style) {
  if (style == Curve::Style::predicted) return R"( stroke-width="2" stroke-dasharray="7 4")";
  if (style == Curve::Style::reference) return R"( stroke-width="1.5" stroke-dasharray="2 3")";
  return style == Curve::Style::plain ? R"( stroke-width="1.5")" : R"( stroke-width="2")";
}

/// The shapes tell curves apart in print.
void draw_marker(Canvas& canvas, double x, double y, std::size_t index, bool is_hollow) {
  constexpr std::array shapes{"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-3.5-3.5h7v7h-7z", "m0-5l4.5 8h-9z",
                              "m0-5l5 5-5 5-5-5z"};
  canvas.add(fmt::format(R"(<path d="M{:.1f} {:.1f}{}" fill="{}" stroke="{}" stroke-width="1.5"/>)", x, y,
                         shapes.at(index % shapes.size()), is_hollow ? "#fff" : curve_colour(index),
                         curve_colour(index)));
}

bool can_show(const Axis& axis, double value) {
  return std::abs(value) < 1e100 && (axis.scale < Axis::Scale::log2 || value > 1e-100);
}

AxisLayout layout_for(const Axis& axis, const std::vector<double>& values) {
  return values.empty() ? AxisLayout(axis.scale, 1, 1)
                        : AxisLayout(axis.scale, std::ranges::min(values), std::ranges::max(values));
}

}  // namespace

std::string escape_markup(std::string_view text) {
  const auto is_allowed = [](io::Character each) {
    return each.code == '\n' || each.code == '\t' ||
           (each.is_printable() && each.code != 0xFFFE && each.code != 0xFFFF);
  };
  std::string escaped;
  for (const char letter : io::as_utf8(text, is_allowed)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

bool is_own_chart(std::string_view start) {
  return start.starts_with(svg_opening) && start.substr(0, 256).find(svg_attributes) != std::string_view::npos;
}

std::string line_chart(const std::string& title, const Axis& x, const Axis& y, const std::vector<Curve>& curves,
                       const std::string& note) {
  std::vector<Curve> shown = curves;
  std::vector<double> xs;
  std::vector<double> ys;
  for (Curve& curve : shown) {
    std::erase_if(curve.points, [&](const DataPoint& point) { return !can_show(x, point.x) || !can_show(y, point.y); });
    for (const DataPoint& point : curve.points) {
      xs.push_back(point.x);
      ys.push_back(point.y);
      if (point.high > point.low) ys.insert(ys.end(), {point.low, point.high});
    }
  }
  const AxisLayout x_layout = layout_for(x, xs);
  const AxisLayout y_layout = layout_for(y, ys);
  double left = 64;
  for (const auto& tick : y_layout.ticks) left = std::max(left, 44 + width_of_text(tick.second));
  constexpr double right = chart_width - 36;
  constexpr double top = 44;
  constexpr double bottom = 270;
  const auto at_x = [&](double value) { return std::lerp(left, right, x_layout.position_of(value)); };
  const auto at_y = [&](double value) { return std::lerp(bottom, top, y_layout.position_of(value)); };

  Canvas canvas(title);
  for (const auto& [value, label] : y_layout.ticks) {
    canvas.line(left - 4, at_y(value), right, at_y(value), "#ddd");
    canvas.text(left - 8, at_y(value) + 4, label, R"( text-anchor="end")");
  }
  canvas.bottom_axis(x_layout, x.title, left, right, top, bottom);
  canvas.line(left, top, left, bottom, "#000");
  canvas.text(-(top + bottom) / 2, 24, y.title, R"svg( text-anchor="middle" transform="rotate(-90)")svg");
  std::size_t index = 0;
  for (const Curve& curve : shown) {
    if (curve.points.empty()) continue;
    const char* colour = curve.style == Curve::Style::reference ? "#555" : curve_colour(index);
    const bool has_markers = curve.style == Curve::Style::measured || curve.points.size() == 1;
    std::string polyline;
    for (const DataPoint& point : curve.points) polyline += fmt::format("{:.1f},{:.1f} ", at_x(point.x), at_y(point.y));
    canvas.add(
        fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"{}/>)", polyline, colour, stroke_of(curve.style)));
    for (const DataPoint& point : curve.points) {
      if (point.high > point.low) {
        canvas.add(fmt::format(R"(<path d="M{:.1f} {:.1f}h8m-4 0V{:.1f}m-4 0h8" stroke="{}" fill="none"/>)",
                               at_x(point.x) - 4, at_y(point.low), at_y(point.high), colour));
      }
      if (has_markers && curve.style != Curve::Style::reference)
        draw_marker(canvas, at_x(point.x), at_y(point.y), index, point.is_hollow);
    }
    if (!curve.label.empty()) {
      const auto [symbol_x, symbol_y] = canvas.legend_entry(curve.label);
      canvas.line(symbol_x, symbol_y, symbol_x + 24, symbol_y, colour, stroke_of(curve.style));
      if (curve.style == Curve::Style::measured)
        draw_marker(canvas, symbol_x + 12, symbol_y, index, /*is_hollow=*/false);
    }
    if (curve.style != Curve::Style::reference) ++index;
  }
  return canvas.finish(note);
}

std::string bar_chart(const std::string& title, const std::string& axis, const std::vector<std::string>& layers,
                      const std::vector<Bar>& bars, const std::string& note) {
  const auto sum_of = [](const Bar& bar) { return std::accumulate(bar.values.begin(), bar.values.end(), 0.0); };
  double left = 40;
  double longest = 0;
  for (const Bar& bar : bars) {
    left = std::max(left, 24 + std::min(width_of_text(bar.label), 220.0));
    longest = std::max(longest, sum_of(bar));
  }
  const AxisLayout layout(Axis::Scale::from_zero, 0, longest);
  constexpr double right = chart_width - 64;
  constexpr double top = 40;
  const double pitch = std::clamp(230 / static_cast<double>(std::max<std::size_t>(bars.size(), 1)), 19.0, 38.0);
  const double bottom = top + pitch * static_cast<double>(bars.size());

  Canvas canvas(title);
  canvas.bottom_axis(layout, axis, left, right, top, bottom);
  double middle = top + pitch / 2;
  for (const Bar& bar : bars) {
    canvas.text(left - 8, middle + 4, elide(bar.label, 220), R"( text-anchor="end")");
    double x = left;
    for (std::size_t layer = 0; layer < bar.values.size(); ++layer) {
      const double width = (right - left) * layout.position_of(bar.values[layer]);
      canvas.box(std::exchange(x, x + width), middle - 0.36 * pitch, width, 0.72 * pitch,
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
