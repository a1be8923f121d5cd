#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include <ringfuse/core/io/utf8.hpp>

// Unicode's properties as Hugging Face's tokenizers 0.23 knows them, so that the ids do not depend on the installed
// ICU. That library has Unicode 16 for its patterns, and 17 for digits and letter case.

namespace ringfuse::text {

struct CodeRange {
  char32_t first = 0;
  char32_t last = 0;  ///< Inclusive.
};

/// Sorted ranges that do not overlap.
using CharacterSet = std::vector<CodeRange>;

inline constexpr char32_t last_code_point = 0x10FFFF;

bool contains(const CharacterSet& set, char32_t code);
CharacterSet union_of(CharacterSet first, const CharacterSet& second);
CharacterSet complement_of(const CharacterSet& set);

/// A general category such as "L" or "Nd"; nothing if there is none of that name.
std::optional<CharacterSet> general_category(std::string_view name);

const CharacterSet& white_space();

/// What may not touch an added token that is a `single_word`.
const CharacterSet& word_characters();

/// The lower case of one character, without regard to its context.
char32_t lower_case_of(char32_t code);

inline bool is_continuation_byte(char byte) { return static_cast<unsigned char>(byte) >> 6U == 2; }

/// Its length is 0 if the text is empty, or does not end in UTF-8.
io::Character last_character(std::string_view text);

/// The number of bytes before the first that is not UTF-8.
std::size_t valid_utf8_length(std::string_view text);

}  // namespace ringfuse::text
