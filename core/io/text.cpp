#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include <ringfuse/core/io/text.hpp>

namespace ringfuse::io {

std::string_view trimmed(std::string_view text) {
  const auto is_blank = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool means_missing(std::string_view text) {
  return is_among(lower_case(text.substr(0, 8)), {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-"});
}

std::string quoted(std::string_view text) {
  std::size_t length = std::min<std::size_t>(text.size(), 60);
  const auto is_inside_a_character = [&] { return (static_cast<unsigned char>(text[length]) & 0xC0U) == 0x80; };
  while (length > 0 && length < text.size() && is_inside_a_character()) --length;
  std::string shown(text.substr(0, length));
  std::ranges::replace_if(
      shown, [](char letter) { return static_cast<unsigned char>(letter) < ' '; }, '?');
  return "'" + shown + (length < text.size() ? "...'" : "'");
}

std::optional<double> to_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  // Most cells of a table of pixels are small whole numbers, which this reads several times as fast.
  if (int whole = 0; text.size() < 9 && !text.empty() && std::from_chars(begin, end, whole).ptr == end) return whole;
  double number = 0;
  const auto [stop, error] = std::from_chars(begin, end, number);
  return error == std::errc() && stop == end && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::optional<double> to_number(std::string_view text, char decimal_mark) {
  if (decimal_mark == '.' || text.find('.') == std::string_view::npos) {
    if (const std::optional<double> number = to_number(text)) return number;
  }
  constexpr std::size_t longest = 64;
  if (text.size() > longest) return std::nullopt;
  std::string plain(text);
  const auto replace = [&](std::initializer_list<std::string_view> marks, char by) {
    for (const std::string_view mark : marks) {
      for (auto at = plain.find(mark); at != std::string::npos; at = plain.find(mark))
        plain.replace(at, mark.size(), 1, by);
    }
  };
  if (plain.find('_') != std::string::npos) return std::nullopt;
  replace({"\u2212", "\u2013"}, '-');
  replace({decimal_mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u2009", "\u2019", "\u202F"}, '_');
  replace({","}, '.');

  // Thousands come in threes, or in India in twos before the last, and never after a leading zero.
  const std::size_t sign = plain.starts_with('-') || plain.starts_with('+') ? 1 : 0;
  const std::size_t whole_end = std::min(plain.find_first_not_of("0123456789_", sign), plain.size());
  const std::vector<std::string> groups = split(plain.substr(sign, whole_end - sign), '_');
  if (groups.size() > 1) {
    if (groups[0].empty() || groups[0].size() > 3 || groups[0][0] == '0' || groups.back().size() != 3)
      return std::nullopt;
    for (std::size_t group = 1; group + 1 < groups.size(); ++group) {
      if (groups[group].size() != 3 && groups[group].size() != 2) return std::nullopt;
    }
  }
  if (plain.find('_', whole_end) != std::string::npos || plain.ends_with('.')) return std::nullopt;
  std::erase(plain, '_');
  return to_number(plain);
}

}  // namespace ringfuse::io
