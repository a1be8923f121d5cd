#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Turns arbitrary bytes, such as paths and file contents, into valid UTF-8. This avoids ICU, which the C interface does
// not link to.

namespace ringfuse::io {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< In bytes; 0 if they are not UTF-8.

  /// False for control characters, line separators and bidirectional overrides.
  bool is_printable() const {
    const auto is_in = [this](char32_t first, char32_t last) { return code >= first && code <= last; };
    return length > 0 && code >= ' ' && !is_in(0x7F, 0x9F) && !is_in(0x2028, 0x202E) && !is_in(0x2066, 0x2069);
  }
};

inline Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto byte = [&](std::size_t position) {
    return position < text.size() ? static_cast<unsigned char>(text[position]) : 0U;
  };
  if (byte(0) < 0x80) return {byte(0), 1};
  if (byte(0) < 0xC0 || byte(0) >= 0xF8) return {};
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  char32_t code = byte(0) & (0x7FU >> length);
  for (std::size_t position = 1; position < length; ++position) {
    if (byte(position) >> 6U != 2) return {};
    code = code << 6U | (byte(position) & 0x3FU);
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

/// Writes a byte that is not UTF-8 as in "\xE9", and a character for which `keeps` is false as "?".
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

/// One line that is safe to print: it has no control characters.
inline std::string printable(std::string_view bytes) {
  return as_utf8(bytes, [](Character each) { return each.is_printable(); });
}

/// Like `printable`, but keeps line breaks.
inline std::string printable_lines(std::string_view bytes) {
  return as_utf8(bytes, [](Character each) { return each.is_printable() || each.code == '\n'; });
}

}  // namespace ringfuse::io
