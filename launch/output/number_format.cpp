#include <cmath>

#include <fmt/format.h>

#include <ringfuse/launch/output/number_format.hpp>

namespace ringfuse::launch {

std::string format_integer(std::int64_t value) {
  std::string digits = std::to_string(value);
  for (std::int64_t place = std::ssize(digits) - 3; place > (value < 0 ? 1 : 0); place -= 3) digits.insert(place, ",");
  return digits;
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_integer(count), noun, count == 1 ? "" : "s");
}

std::string format_number(double value) {
  return std::abs(value) >= 999.5 && std::abs(value) < 1e15 ? format_integer(std::llround(value))
                                                            : fmt::format("{:.3g}", value);
}

std::string format_rate(double per_second) {
  return fmt::format("{:.{}f}", per_second, per_second > 0 && per_second < 1 ? 2 : 0);
}

std::string format_bandwidth(double bytes_per_s) {
  const double megabits = 8e-6 * bytes_per_s;
  if (megabits >= 999'500) return fmt::format("{:.0f} Gbit/s", megabits / 1000);
  return megabits < 999.5 ? fmt::format("{:.3g} Mbit/s", megabits) : fmt::format("{:.3g} Gbit/s", megabits / 1000);
}

}  // namespace ringfuse::launch
