#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <ringfuse/core/text/characters.hpp>

namespace ringfuse::text {

/// A regular expression, taken apart into its character sets and the operators around them. A literal is a set too.
struct PatternSyntax {
  std::vector<CharacterSet> sets;
  std::vector<std::string> operators{""};  ///< Those before each set, and those after the last.

  /// The pairs of sets that a match, or a look-ahead, may try on neighbouring characters.
  std::vector<std::pair<std::size_t, std::size_t>> neighbours;

  /// The sets of which any one character is a match, whatever follows it.
  std::vector<std::size_t> whole_matches;
};

/// Reads Oniguruma's syntax, which tokenizer.json uses. Throws InputError, which names the construct, for anything that
/// looks behind a match, or that PCRE2 could read differently.
PatternSyntax parse_pattern(std::string_view pattern);

/// The pattern that matches exactly this text.
std::string escape_pattern(std::string_view literal);

}  // namespace ringfuse::text
