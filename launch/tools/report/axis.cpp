#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/tools/report/axis.hpp>

namespace ringfuse::launch {
namespace {

using Scale = Axis::Scale;

constexpr std::size_t max_ticks = 8;

bool is_log_scale(Scale scale) { return scale == Scale::log2 || scale == Scale::log2_bytes || scale == Scale::log10; }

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

std::string step_label(double value, double last) {
  if (last < 2e4 || value == 0) return tick_label(value);
  return last < 1e6 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}M", value / 1e6);
}

void place_powers(AxisLayout& layout, Scale scale, double min, double max) {
  const double base = scale == Scale::log10 ? 10 : 2;
  const auto first = static_cast<int>(std::floor(std::log(min) / std::log(base) + 1e-9));
  const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log(max) / std::log(base) - 1e-9)));
  layout.low = std::pow(base, first);
  layout.high = std::pow(base, last);
  for (int exponent = first; exponent <= last; exponent += (last - first) / (scale == Scale::log2_bytes ? 6 : 8) + 1) {
    const double value = std::pow(base, exponent);
    layout.ticks.emplace_back(value, scale == Scale::log2_bytes          ? size_label(exponent)
                                     : scale == Scale::log2 && last > 23 ? fmt::format("2^{}", exponent)
                                                                         : tick_label(value));
  }
}

/// Whole decades would leave much of a chart empty, so a short range gets ticks within them. Returns whether they fit.
bool place_within_decades(AxisLayout& layout, std::initializer_list<double> factors, double min, double max) {
  std::vector<double> values;
  for (int exponent = static_cast<int>(std::floor(std::log10(min))) - 1; values.size() <= max_ticks; ++exponent) {
    for (const double factor : factors) {
      const double value = factor * std::pow(10, exponent);
      if (value <= min) values.clear();
      values.push_back(value);
      if (value < max || values.size() < 2 || values.size() > max_ticks) continue;
      for (const double each : values) layout.ticks.emplace_back(each, tick_label(each));
      layout.low = values.front();
      layout.high = values.back();
      return true;
    }
  }
  return false;
}

/// The distance between ticks: 1, 2, 5 or 10 times a power of ten.
struct TickSpacing {
  explicit TickSpacing(double span) : unit(std::pow(10, std::floor(std::log10(span / 5)))) {
    for (const int larger : {2, 5, 10}) {
      if (span / distance() > 6) factor = larger;
    }
  }

  double distance() const { return factor * unit; }

  double unit;
  double factor = 1;
};

void place_steps(AxisLayout& layout, double max) {
  layout.high = std::max(max, 1.0);
  const double distance = std::max(TickSpacing(layout.high).distance(), 1.0);
  for (int tick = 0; tick * distance <= layout.high; ++tick)
    layout.ticks.emplace_back(tick * distance, step_label(tick * distance, layout.high));
}

/// Moves the digits that all labels share, and a long power of ten, to the title.
void shorten_labels(AxisLayout& layout, double unit) {
  const auto labels_fit = [&] {
    return std::ranges::all_of(layout.ticks, [](const auto& tick) {
      return tick.second.size() <= (tick.second.find('e') == std::string::npos ? 7 : 6);
    });
  };
  const double middle = std::midpoint(layout.low, layout.high) / unit;
  if (std::abs(middle) < 9e5 && labels_fit()) return;  // A label has six digits.
  const double offset = std::abs(middle) < 2e4 ? 0 : 1000 * std::round(middle / 1000);
  const auto relabel = [&](double per_unit) {
    for (auto& [value, label] : layout.ticks) label = tick_label((std::round(value / unit) - offset) * per_unit);
  };
  if (const double size = std::abs(offset) * unit; size > 0) {
    layout.title_suffix =
        fmt::format(" {} {}", offset > 0 ? "−" : "+",
                    size < 1e12 && size == std::round(size) ? format_number(size) : fmt::format("{:.15g}", size));
  }
  relabel(unit);
  if (labels_fit()) return;
  const double largest = std::max(std::abs(layout.low - offset * unit), std::abs(layout.high - offset * unit));
  const double power = std::pow(10, std::floor(std::log10(largest)));
  if (power > 0.05 && power < 50) return;
  layout.title_suffix += fmt::format(", in units of {:g}", power);
  relabel(unit / power);
}

void place_evenly(AxisLayout& layout, Scale scale, double min, double max) {
  if (scale == Scale::from_zero) {
    min = std::min(min, 0.0);
    max = std::max(max, 0.0);
  }
  if (max - min <= 1e-12 * std::abs(max) + 1e-200) {
    const bool is_zero = std::abs(max) < 1e-180;
    max = is_zero ? 1 : max + std::abs(max) / 10;
    min = is_zero ? 0 : min - std::abs(min) / 10;
  }
  const TickSpacing spacing(max - min);
  const double step = spacing.distance();
  const std::int64_t first = std::llround(std::floor(min / step + 1e-9));
  const std::int64_t last = std::llround(std::ceil(max / step - 1e-9));
  for (std::int64_t tick = first; tick <= last; ++tick)
    layout.ticks.emplace_back(static_cast<double>(tick) * step, tick_label(static_cast<double>(tick) * step));
  layout.low = layout.ticks.front().first;
  layout.high = layout.ticks.back().first;
  if (scale == Scale::linear) shorten_labels(layout, spacing.unit);
}

}  // namespace

bool Axis::can_show(double value) const { return std::abs(value) < 1e100 && (!is_log_scale(scale) || value > 1e-100); }

AxisLayout::AxisLayout(Scale scale, double min, double max) : is_logarithmic(is_log_scale(scale)) {
  if (scale == Scale::steps) {
    place_steps(*this, max);
  } else if (!is_logarithmic) {
    place_evenly(*this, scale, min, max);
  } else if (scale != Scale::log10 ||
             !(place_within_decades(*this, {1, 2, 5}, min, max) || place_within_decades(*this, {1, 3}, min, max))) {
    place_powers(*this, scale, min, max);
  }
}

double AxisLayout::position_of(double value) const {
  return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

AxisLayout layout_for(const Axis& axis, std::vector<double> values) {
  values.insert(values.end(), axis.includes.begin(), axis.includes.end());
  if (values.empty()) values.push_back(1);
  return {axis.scale, std::ranges::min(values), std::ranges::max(values)};
}

}  // namespace ringfuse::launch
