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
    log2,        ///< This and the following are logarithmic.
    log2_bytes,  ///< Labelled as in "4 KiB".
    log10
  };

  std::string title;
  Scale scale = Scale::from_zero;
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
};

}  // namespace ringfuse::launch
