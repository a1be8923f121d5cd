#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Formats numbers for messages, tables and plots.

namespace ringfuse::launch {

/// As in "4,096".
std::string format_integer(std::int64_t value);

/// As in "1 rank" and "4,096 ranks".
std::string format_count(std::int64_t count, std::string_view noun);

/// About three significant digits, as in "0.0123", "45.6", "7,890" and "1.2e-07".
std::string format_number(double value);

/// A whole number, or two decimals below 1.
std::string format_rate(double per_second);

/// As in "9.41 Gbit/s".
std::string format_bandwidth(double bytes_per_s);

}  // namespace ringfuse::launch
