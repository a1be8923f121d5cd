#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include <ringfuse/core/data/formats/time_units.hpp>
#include <ringfuse/core/io/text.hpp>

namespace ringfuse::data {
namespace {

constexpr double seconds_per_day = 86400;

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 7> known{{{"day", seconds_per_day},
                                                                      {"hour", 3600},
                                                                      {"minute", 60},
                                                                      {"second", 1},
                                                                      {"millisecond", 1e-3},
                                                                      {"microsecond", 1e-6},
                                                                      {"nanosecond", 1e-9}}};
  if (unit.ends_with('s')) unit.remove_suffix(1);
  for (const auto& [name, seconds] : known) {
    if (name == unit) return seconds;
  }
  return std::nullopt;
}

std::optional<double> days_until(int year, int month, int day, const std::string& calendar) {
  if (calendar == "360_day") return 360.0 * year + 30 * month + day;
  const auto gregorian = [&](int in_year) {
    const auto date = std::chrono::year(in_year) / month / day;
    return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count());
  };
  if (io::is_among(calendar, {"noleap", "365_day"})) return 365.0 * year + gregorian(2001);
  if (io::is_among(calendar, {"all_leap", "366_day"})) return 366.0 * year + gregorian(2000);
  // The standard calendar is Julian until 1582.
  if (calendar == "proleptic_gregorian" || (io::is_among(calendar, {"", "standard", "gregorian"}) && year > 1582))
    return gregorian(year);
  return std::nullopt;
}

/// Up to three numbers from 0 to 9,999; those that are left out are 0.
std::optional<std::array<double, 3>> parse_triple(std::string_view text, char separator) {
  std::array<double, 3> numbers{};
  const std::vector<std::string> pieces = io::split(text, separator);
  for (std::size_t each = 0; each < pieces.size() && !text.empty(); ++each) {
    const double number = io::to_number(pieces[each]).value_or(-1);
    if (each >= numbers.size() || number < 0 || number > 9999) return std::nullopt;
    numbers.at(each) = number;
  }
  return numbers;
}

}  // namespace

std::optional<TimeUnits> parse_time_units(const std::string& units, const std::string& calendar) {
  constexpr std::string_view since = " since ";
  const std::size_t middle = units.find(since);
  if (middle == std::string::npos) return std::nullopt;
  const std::string date = units.substr(middle + since.size());
  std::string_view rest = io::trimmed(date);
  for (const std::string_view zone : {"Z", "UTC", "+00:00"}) {
    if (rest.ends_with(zone)) rest = io::trimmed(rest.substr(0, rest.size() - zone.size()));
  }
  const std::size_t end = std::min(rest.find_first_of(" T"), rest.size());
  const auto day = parse_triple(rest.substr(0, end), '-');
  const auto time = parse_triple(rest.substr(std::min(end + 1, rest.size())), ':');
  const std::optional<double> unit = seconds_in(io::lower_case(units.substr(0, middle)));
  if (!day || !time || !unit || (*day)[1] < 1 || (*day)[1] > 12 || (*day)[2] > 31) return std::nullopt;
  const std::optional<double> days = days_until(static_cast<int>((*day)[0]), static_cast<int>((*day)[1]),
                                                static_cast<int>((*day)[2]), io::lower_case(calendar));
  if (!days) return std::nullopt;
  return TimeUnits{*unit, *days * seconds_per_day + 3600 * (*time)[0] + 60 * (*time)[1] + (*time)[2], date};
}

}  // namespace ringfuse::data
