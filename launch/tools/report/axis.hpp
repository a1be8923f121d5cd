#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// The axes of a chart: their scales, ranges and ticks.

namespace ringfuse::launch {

struct Axis {
  enum class Scale : std::uint8_t {
    from_zero,   ///< Linear, and includes zero.
    linear,      ///< Linear, around the values.
    log2,        ///< This and the next two are logarithmic.
    log2_bytes,  ///< Labelled as in "4 KiB".
    log10,
    steps  ///< Linear, from zero to the largest value, with whole ticks.
  };

  bool can_show(double value) const;

  std::string title;
  Scale scale = Scale::from_zero;
  std::vector<double> includes{};  ///< Values that it covers besides the data, so that charts can share a range.
};

/// The range and the ticks of an axis that covers the values from `min` to `max`.
struct AxisLayout {
  AxisLayout(Axis::Scale scale, double min, double max);

  /// From 0 at `low` to 1 at `high`.
  double position_of(double value) const;

  bool is_logarithmic;
  double low = 0;
  double high = 1;
  std::vector<std::pair<double, std::string>> ticks;  ///< Up to eight values with their labels.

  /// Follows the title if the labels leave out an offset or a power of ten, as in " − 250, in units of 0.001".
  std::string title_suffix;
};

/// Covers `values`, and those that the axis includes.
AxisLayout layout_for(const Axis& axis, std::vector<double> values);

}  // namespace ringfuse::launch
