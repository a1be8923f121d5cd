#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/tools/report/ticks.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {
namespace {

std::string size_label(int exponent) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = std::clamp(exponent / 10, 0, 6);
  return fmt::format("{:g} {}", std::exp2(exponent - 10 * unit), units.at(unit));
}

std::string tick_label(double value) {
  return std::abs(value) >= 1000 && std::abs(value) < 1e7 && value == std::round(value)
             ? with_commas(std::llround(value))
             : fmt::format("{:g}", value);
}

}  // namespace

Ruler::Ruler(Axis::Scale scale, double least, double most) : is_logarithmic(scale >= Axis::Scale::counts) {
  if (is_logarithmic) {
    const double base = scale == Axis::Scale::decades ? 10 : 2;
    const auto first = static_cast<int>(std::floor(std::log(least) / std::log(base) + 1e-9));
    const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log(most) / std::log(base) - 1e-9)));
    low = std::pow(base, first);
    high = std::pow(base, last);
    for (int exponent = first; exponent <= last;
         exponent += (last - first) / (scale == Axis::Scale::bytes ? 6 : 8) + 1) {
      const double value = std::pow(base, exponent);
      ticks.emplace_back(value, scale == Axis::Scale::bytes ? size_label(exponent) : tick_label(value));
    }
    return;
  }
  if (scale == Axis::Scale::from_zero) least = std::min(least, 0.0);
  if (most - least <= 1e-4 * std::abs(most) + 1e-30) most = least + (std::abs(least) > 1e-30 ? std::abs(least) : 1);
  const double unit = std::pow(10, std::floor(std::log10((most - least) / 5)));
  double step = unit;
  for (const int factor : {2, 5, 10}) {
    if ((most - least) / step > 6) step = factor * unit;
  }
  const std::int64_t first = std::llround(std::floor(least / step + 1e-9));
  const std::int64_t last = std::llround(std::ceil(most / step - 1e-9));
  for (std::int64_t tick = first; tick <= last; ++tick)
    ticks.emplace_back(static_cast<double>(tick) * step, tick_label(static_cast<double>(tick) * step));
  low = ticks.front().first;
  high = ticks.back().first;
}

double Ruler::share_of(double value) const {
  return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

std::string short_number(double value) {
  return std::abs(value) >= 999.5 && std::abs(value) < 1e15 ? with_commas(std::llround(value))
                                                            : fmt::format("{:.3g}", value);
}

}  // namespace ringfuse::launch
