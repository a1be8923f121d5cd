#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Paths and the contents of files are any bytes. These make text of them. They do without ICU, which the C interface
// does not link to.

namespace ringfuse::io {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< In bytes; 0 if they are not UTF-8.

  /// Not so for what a terminal obeys, nor for what breaks a line or reorders it.
  bool is_printable() const {
    const auto is_in = [this](char32_t first, char32_t last) { return code >= first && code <= last; };
    return length > 0 && code >= ' ' && !is_in(0x7F, 0x9F) && !is_in(0x2028, 0x202E) && !is_in(0x2066, 0x2069);
  }
};

inline Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto byte = [&](std::size_t place) {
    return place < text.size() ? static_cast<unsigned char>(text[place]) : 0U;
  };
  if (byte(0) < 0x80) return {byte(0), 1};
  if (byte(0) < 0xC0 || byte(0) >= 0xF8) return {};
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  char32_t code = byte(0) & (0x7FU >> length);
  for (std::size_t place = 1; place < length; ++place) {
    if (byte(place) >> 6U != 2) return {};
    code = code << 6U | (byte(place) & 0x3FU);
  }
  const bool is_overlong = code < (length == 2 ? 0x80U : length == 3 ? 0x800U : 0x10000U);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return is_overlong || is_surrogate || code > 0x10FFFF ? Character() : Character{code, length};
}

/// Two digits for each byte.
inline std::string hexadecimal(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte >> 4U], digits[byte & 15U]};
  return text;
}

/// A byte that is not UTF-8 is written as in "\xE9", and a character that `keeps` refuses as "?".
template <class Keeps>
std::string as_utf8(std::string_view bytes, const Keeps& keeps) {
  std::string text;
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    if (next.length == 0) {
      text.append("\\x").append(hexadecimal(bytes.substr(0, 1)));
    } else {
      text += keeps(next) ? bytes.substr(0, next.length) : "?";
    }
    bytes.remove_prefix(next.length == 0 ? 1 : next.length);
  }
  return text;
}

inline std::string as_utf8(std::string_view bytes) {
  return as_utf8(bytes, [](Character /*any*/) { return true; });
}

/// One line that a terminal shows and does not obey.
inline std::string printable(std::string_view bytes) {
  return as_utf8(bytes, [](Character each) { return each.is_printable(); });
}

/// The same with its line breaks.
inline std::string printable_lines(std::string_view bytes) {
  return as_utf8(bytes, [](Character each) { return each.is_printable() || each.code == '\n'; });
}

}  // namespace ringfuse::io
