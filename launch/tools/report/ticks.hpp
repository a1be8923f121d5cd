#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/report/chart.hpp>

namespace ringfuse::launch {

/// An axis that has been fitted to its values.
struct Ruler {
  Ruler(Axis::Scale scale, double least, double most);

  /// From 0 to 1 between the ends.
  double share_of(double value) const;

  bool is_logarithmic;
  double low = 0;
  double high = 1;
  std::vector<std::pair<double, std::string>> ticks;  ///< Eight at most.
};

/// Three digits or so, as in "0.0123", "45.6", "7,890" and "1.2e-07".
std::string short_number(double value);

}  // namespace ringfuse::launch
