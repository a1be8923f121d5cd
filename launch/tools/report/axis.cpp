#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/axis.hpp>

namespace ringfuse::launch {
namespace {

std::string size_label(int exponent) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = std::clamp(exponent / 10, 0, 6);
  return fmt::format("{:g} {}", std::exp2(exponent - 10 * unit), units.at(unit));
}

std::string tick_label(double value) {
  return std::abs(value) >= 1000 && std::abs(value) < 1e7 && value == std::round(value)
             ? format_integer(std::llround(value))
             : fmt::format("{:g}", value);
}

}  // namespace

AxisLayout::AxisLayout(Axis::Scale scale, double min, double max) : is_logarithmic(scale >= Axis::Scale::log2) {
  if (is_logarithmic) {
    const double base = scale == Axis::Scale::log10 ? 10 : 2;
    const auto first = static_cast<int>(std::floor(std::log(min) / std::log(base) + 1e-9));
    const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log(max) / std::log(base) - 1e-9)));
    low = std::pow(base, first);
    high = std::pow(base, last);
    for (int exponent = first; exponent <= last;
         exponent += (last - first) / (scale == Axis::Scale::log2_bytes ? 6 : 8) + 1) {
      const double value = std::pow(base, exponent);
      ticks.emplace_back(value, scale == Axis::Scale::log2_bytes ? size_label(exponent) : tick_label(value));
    }
    return;
  }
  if (scale == Axis::Scale::from_zero) min = std::min(min, 0.0);
  if (max - min <= 1e-4 * std::abs(max) + 1e-30) max = min + (std::abs(min) > 1e-30 ? std::abs(min) : 1);
  const double unit = std::pow(10, std::floor(std::log10((max - min) / 5)));
  double step = unit;
  for (const int factor : {2, 5, 10}) {
    if ((max - min) / step > 6) step = factor * unit;
  }
  const std::int64_t first = std::llround(std::floor(min / step + 1e-9));
  const std::int64_t last = std::llround(std::ceil(max / step - 1e-9));
  for (std::int64_t tick = first; tick <= last; ++tick)
    ticks.emplace_back(static_cast<double>(tick) * step, tick_label(static_cast<double>(tick) * step));
  low = ticks.front().first;
  high = ticks.back().first;
}

double AxisLayout::position_of(double value) const {
  return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

}  // namespace ringfuse::launch
