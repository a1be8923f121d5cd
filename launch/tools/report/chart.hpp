#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Charts as SVG that stands by itself: black on white, with its own title and legend, and no style sheet or script.

namespace ringfuse::launch {

/// For HTML and XML, in text or between quotes. What XML cannot hold, or is not UTF-8, becomes U+FFFD.
std::string escape_markup(std::string_view text);

/// Whether a file that starts so was drawn here.
bool is_own_chart(std::string_view start);

struct Axis {
  enum class Scale : std::uint8_t {
    from_zero,
    fitted,
    counts,  ///< Logarithmic, with ticks at powers of two; as is the next.
    bytes,
    decades
  };

  std::string title;
  Scale scale = Scale::from_zero;
};

struct Dot {
  double x = 0;
  double y = 0;
  double low = 0;  ///< A bar is drawn from here to `high`, if that is above it.
  double high = 0;
  bool is_hollow = false;
};

struct Curve {
  enum class Style : std::uint8_t { measured, predicted, reference, plain };

  std::string label;
  std::vector<Dot> dots;  ///< Those that the axes cannot show are left out.
  Style style = Style::measured;
};

std::string line_chart(const std::string& title, const Axis& x, const Axis& y, const std::vector<Curve>& curves,
                       const std::string& note = "");

struct Bar {
  std::string label;
  std::vector<double> values;  ///< One for each layer.
};

/// The bars lie on their sides, and each ends in its sum.
std::string bar_chart(const std::string& title, const std::string& axis, const std::vector<std::string>& layers,
                      const std::vector<Bar>& bars, const std::string& note = "");

}  // namespace ringfuse::launch
