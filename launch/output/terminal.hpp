#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ringfuse::launch {

/// Writes to standard output at once, since a batch log is read while it grows. A full disk stops no run. Of the
/// control characters that a path or a file's contents could bring in, only line breaks pass.
void print_line(std::string_view text);

/// The same in place of the last line, for a terminal.
void replace_last_line(std::string_view text);

/// A line for each row, with the cells printable and aligned.
std::string format_columns(std::vector<std::vector<std::string>> rows);

// One printable line each on standard error.
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// The width of the terminal on which standard output ends up, if it does. A launcher hands its ranks a pipe or a
/// pseudo-terminal wherever its own output goes, so under one it is the launcher's output that is looked at.
std::optional<int> terminal_width();

}  // namespace ringfuse::launch
