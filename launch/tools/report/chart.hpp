#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/tools/report/axis.hpp>

// Charts as standalone SVG: black on white, with a title and legend, and no style sheet or script.

namespace ringfuse::launch {

/// Escapes text or an attribute value for HTML and XML. What XML cannot hold is shown as `?`, and bytes that are not
/// UTF-8 as in `\xE9`.
std::string escape_markup(std::string_view text);

/// Whether a file with this start is a chart that ringfuse wrote.
bool is_own_chart(std::string_view start);

struct DataPoint {
  double x = 0;
  double y = 0;
  double low = 0;  ///< An error bar is drawn from `low` to `high`, if `high` is greater.
  double high = 0;
  bool is_hollow = false;
};

struct Curve {
  enum class Style : std::uint8_t { measured, predicted, reference, plain };

  std::string label;
  std::vector<DataPoint> points;  ///< Those that the axes cannot show are left out.
  Style style = Style::measured;
};

std::string line_chart(const std::string& title, const Axis& x, const Axis& y, const std::vector<Curve>& curves,
                       const std::string& note = "");

struct Bar {
  std::string label;
  std::vector<double> values;  ///< One for each layer.
};

/// Horizontal stacked bars, each labelled with its total.
std::string bar_chart(const std::string& title, const std::string& axis, const std::vector<std::string>& layers,
                      const std::vector<Bar>& bars, const std::string& note = "");

}  // namespace ringfuse::launch
