#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

// Splits text by a regular expression, with PCRE2.
//
// Characters that no set of the pattern tells apart form a class, and a class is one byte. PCRE2 matches a translation
// of the pattern against the classes of the text. So it needs no Unicode tables, whose version would change the ids,
// and it tests a character with one comparison.

namespace ringfuse::text {

class Pattern {
 public:
  /// Throws InputError, as `parse_pattern` does.
  explicit Pattern(std::string_view pattern);

  /// Whether a match could depend on `after` following `before`. If not, each side matches as a text of its own would.
  bool may_join(char32_t before, char32_t after) const { return may_follow_[classes_[before]][classes_[after]]; }

  /// Whether the character is part of a match wherever it stands.
  bool always_matches(char32_t code) const { return always_matches_[classes_[code]]; }

 private:
  friend class Splitter;
  struct Compiled;

  std::vector<std::uint8_t> classes_;  ///< Of each code point.
  std::vector<std::bitset<256>> may_follow_;
  std::bitset<256> always_matches_;
  std::shared_ptr<const Compiled> compiled_;
};

/// One thread's working memory for a pattern, which must outlive it.
class Splitter {
 public:
  explicit Splitter(const Pattern& pattern);

  /// Appends the matches, and with `keeps_gaps` the text between them. `text` is valid UTF-8 of less than 2 GiB.
  void split(std::string_view text, bool keeps_gaps, std::vector<std::string_view>& words);

 private:
  struct Matcher;

  std::size_t classify(std::string_view text);

  const Pattern* pattern_;
  std::shared_ptr<Matcher> matcher_;
  std::vector<std::uint8_t> classes_;
  std::vector<std::uint32_t> offsets_;  ///< Of each character in the text.
};

}  // namespace ringfuse::text
