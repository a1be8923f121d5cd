#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Prints to standard output and standard error.

namespace ringfuse::launch {

/// Prints and flushes, since a batch log is read while it grows. A failed write is ignored. Control characters other
/// than line breaks are replaced, since a path or a file's contents could bring them in.
void print_line(std::string_view text);

/// Prints over the last line of a terminal.
void replace_last_line(std::string_view text);

/// A line for each row, with the cells printable and aligned.
std::string format_columns(std::vector<std::vector<std::string>> rows);

// One printable line each on standard error.
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// The terminal's width, if standard output ends up on a terminal. Under mpirun this checks mpirun's own output, since
/// ranks get a pipe or a pseudo-terminal wherever that goes.
std::optional<int> terminal_width();

}  // namespace ringfuse::launch
