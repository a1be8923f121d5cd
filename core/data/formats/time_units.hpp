#pragma once

#include <optional>
#include <string>

namespace ringfuse::data {

/// Units such as "hours since 2020-01-01 00:00:00", as the CF conventions have them.
struct TimeUnits {
  double seconds = 1;  ///< In one unit.
  double origin = 0;   ///< In seconds since a fixed day of the calendar.
  std::string date;    ///< The text after "since".
};

/// Nothing unless the unit has a fixed length, the time is in UTC, and the calendar is Gregorian or has equal years.
std::optional<TimeUnits> parse_time_units(const std::string& units, const std::string& calendar);

}  // namespace ringfuse::data
