#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Helpers for the text in file names and tables. None depends on the locale.

namespace ringfuse::io {

/// Without white space at either end.
std::string_view trimmed(std::string_view text);

/// Changes ASCII letters alone, in any locale.
std::string lower_case(std::string_view text);

/// Keeps the empty pieces.
std::vector<std::string> split(std::string_view text, char separator);

bool is_among(std::string_view word, std::initializer_list<std::string_view> words);

/// Whether a cell is empty, or marks a missing value as "NA" and "?" do.
bool means_missing(std::string_view text);

/// For a message: in quotes, on one line, and cut short if it is long.
std::string quoted(std::string_view text);

/// The finite number that all of `text` spells, if any.
std::optional<double> to_number(std::string_view text);

/// Also accepts numbers as spreadsheets show them: with '.' or ',' before the decimals, thousands separators, or a
/// Unicode minus.
std::optional<double> to_number(std::string_view text, char decimal_mark);

}  // namespace ringfuse::io
