#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/parse_value.hpp>

namespace ringfuse::launch {
namespace {

template <class Number>
bool read_whole(std::string_view text, Number& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

std::int64_t parse_integer(const std::string& text, std::int64_t lowest, std::int64_t highest) {
  std::int64_t number = 0;
  if (read_whole(text, number) && number >= lowest && number <= highest) return number;
  throw InputError(fmt::format("expected a whole number from {} to {}", lowest, highest));
}

double parse_number(const std::string& text, std::string_view expected, const std::function<bool(double)>& is_allowed) {
  double number = 0;
  const bool fits_fp32 =
      read_whole(text, number) && std::abs(number) < 3e38 && (number == 0 || std::abs(number) > 2e-38);
  if (fits_fp32 && is_allowed(number)) return number;
  throw InputError(fmt::format("expected {}", expected));
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string_view>& choices) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (std::ranges::equal(text, choices[index], same_letter)) return index;
  }
  throw InputError(fmt::format("expected {}{}", choices.size() > 1 ? "one of " : "", fmt::join(choices, ", ")));
}

std::int64_t parse_bytes(const std::string& text) {
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  std::int64_t number = 0;
  std::string unit = text.substr(digits);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::toupper(letter); });
  unsigned shift = 0;
  for (const std::string prefix : {"", "K", "M", "G"}) {
    const bool is_meant = unit == prefix || unit == prefix + "B" || (shift > 0 && unit == prefix + "IB");
    if (is_meant && read_whole(std::string_view(text).substr(0, digits), number) && number >= 1 &&
        number <= std::int64_t{1} << (40 - shift)) {
      return number << shift;
    }
    shift += 10;
  }
  throw InputError("expected a size from 1 to 1024G, as in 4096, 64K or 32M");
}

double parse_duration(const std::string& text) {
  constexpr const char* expected = "expected a time above 0, as in 90 (minutes), 1:30:00 or 2-12 (days and hours)";
  const std::size_t dash = text.find('-');
  const auto colons = std::ranges::count(text, ':');
  if (colons > 2 || (dash != std::string::npos && dash > text.find(':'))) throw InputError(expected);
  constexpr std::array units{86400, 3600, 60, 1};
  std::size_t unit = dash != std::string::npos ? 0 : colons == 2 ? 1 : 2;
  double seconds = 0;
  for (std::size_t start = 0; start <= text.size(); ++unit) {
    const std::size_t end = std::min(text.find(':', start), start <= dash ? std::min(dash, text.size()) : text.size());
    std::uint32_t count = 0;
    const auto [rest, error] = std::from_chars(text.data() + start, text.data() + end, count);
    if (error != std::errc() || rest != text.data() + end) throw InputError(expected);
    seconds += static_cast<double>(count) * units.at(unit);
    start = end + 1;
  }
  if (seconds == 0) throw InputError(expected);
  return seconds;
}

std::string parse_path(const std::string& text) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (text == "~" || text.starts_with("~/")) ? home + text.substr(1) : text;
}

std::vector<std::string> parse_list(std::string text) {
  std::erase(text, ' ');
  std::vector<std::string> items = io::split(text, ',');
  std::erase(items, "");
  if (items.empty()) throw InputError("expected a list with commas");
  return items;
}

bool parse_switch(const std::string& text) {
  return parse_choice(text, {"true", "false", "yes", "no", "on", "off", "1", "0"}) % 2 == 0;
}

}  // namespace ringfuse::launch
