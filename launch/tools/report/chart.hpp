#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ringfuse/launch/tools/report/axis.hpp>
#include <ringfuse/launch/tools/report/canvas.hpp>

// Line and bar charts, each with a title and a legend.

namespace ringfuse::launch {

inline constexpr double chart_width = 440;  ///< Its text can still be read on a phone.

/// The Okabe-Ito palette, which colour-blind readers can tell apart.
const char* colour_of(std::size_t index);

struct DataPoint {
  double x = 0;
  double y = 0;
  double low = 0;  ///< An error bar is drawn from `low` to `high`, if `high` is greater. A prediction has a band.
  double high = 0;
  bool is_hollow = false;
};

struct Curve {
  enum class Style : std::uint8_t { measured, predicted, reference, plain, faint };

  std::string label;
  std::vector<DataPoint> points;  ///< Those that the axes cannot show are left out.
  Style style = Style::measured;
  std::optional<std::size_t> colour{};  ///< Its place in the palette. By default each curve takes the next one.
};

/// Marks places on the horizontal axis.
struct ChartMark {
  enum class Style : std::uint8_t {
    best,  ///< This and the next are vertical lines.
    boundary,
    failure  ///< Crosses above the curves.
  };

  std::string label;
  std::vector<double> places;
  Style style = Style::boundary;
};

std::string line_chart(const std::string& title, const Axis& x, const Axis& y, const std::vector<Curve>& curves,
                       const std::string& note = "", const std::vector<ChartMark>& marks = {},
                       double width = chart_width);

struct Bar {
  std::string label;
  std::vector<double> values;  ///< One for each layer.
};

/// Horizontal stacked bars, each labelled with its total.
std::string bar_chart(const std::string& title, const std::string& axis, const std::vector<std::string>& layers,
                      const std::vector<Bar>& bars, const std::string& note = "", double width = chart_width);

}  // namespace ringfuse::launch
