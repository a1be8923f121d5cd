#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <ringfuse/launch/tools/report/axis.hpp>

// What all charts draw with. A chart is standalone SVG: black on white, with no style sheet or script.

namespace ringfuse::launch {

/// Escapes text or an attribute value for HTML and XML. What XML cannot hold is shown as `?`, and bytes that are not
/// UTF-8 as in `\xE9`.
std::string escape_markup(std::string_view text);

/// Whether a file with this start is a chart that ringfuse wrote.
bool is_own_chart(std::string_view start);

/// An upper estimate for the charts' font, in pixels.
double width_of_text(std::string_view text);

/// Shortens text to `width`. It keeps both ends, since names tend to differ there.
std::string elide(std::string_view text, double width);

/// The rectangle between a chart's axes.
struct PlotArea {
  double at_x(double value) const;
  double at_y(double value) const;

  AxisLayout x;
  AxisLayout y;
  double left = 0;
  double right = 0;
  double top = 0;
  double bottom = 0;
};

class Canvas {
 public:
  Canvas(std::string title, double width);

  void add(const std::string& element) { body_ += element + '\n'; }
  void text(double x, double y, std::string_view words, std::string_view attributes = "");
  void line(double x1, double y1, double x2, double y2, const char* colour, std::string_view attributes = "");
  void box(double x, double y, double width, double height, std::string_view colour);

  /// The title of a vertical axis, centred on `y`.
  void left_title(double y, std::string_view words);

  /// The ticks, the grid and the title of a horizontal axis. The legend follows below.
  void bottom_axis(const AxisLayout& layout, const std::string& title, double left, double right, double top,
                   double bottom);

  /// Draws both axes around an area of that height.
  PlotArea axes(const AxisLayout& x, const std::string& x_title, const AxisLayout& y, const std::string& y_title,
                double height);

  /// For a chart without a bottom axis: where the legend and the note start.
  void start_legend_at(double y) { y_ = y; }

  /// Writes the label, and returns where its symbol starts, which is 24 px wide.
  std::pair<double, double> legend_entry(const std::string& label);

  /// Adds the note, wrapped to the width, and returns the SVG.
  std::string finish(const std::string& note);

 private:
  static constexpr double margin = 16;

  void new_line();

  std::string title_;
  double width_;
  std::string body_;
  double x_ = margin;
  double y_ = 0;
};

}  // namespace ringfuse::launch
