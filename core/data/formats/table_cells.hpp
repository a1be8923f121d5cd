#pragma once

#include <optional>
#include <string_view>
#include <vector>

// What the text in a table's cells means.

namespace ringfuse::data {

/// Parses a number, or true and false as 1 and 0. If `decimal_mark` is 0, both a point and a comma are accepted.
std::optional<double> value_of_cell(std::string_view cell, char decimal_mark = 0);

/// Matches blanks, "NA" and the like, and what C's printf makes of NaN.
bool is_missing_target(std::string_view cell);

/// Matches what people write where a value is lacking, such as "", "n.d.", "unknown" or "<0.5".
bool replaces_number(std::string_view cell);

/// Matches what is neither a number nor "NA" or the like.
bool is_word(std::string_view cell);

/// Matches a word that does not replace a number.
bool could_be_name(std::string_view cell);

/// Matches names such as "label", "Class" and "target".
bool is_name_of_label(std::string_view name);

/// Whether the cells can only be units. One letter throughout could also be a code for a missing value.
bool are_units(const std::vector<std::string_view>& cells);

}  // namespace ringfuse::data
