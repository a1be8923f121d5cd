#pragma once

#include <optional>
#include <string_view>

namespace ringfuse::launch {

/// Writes to standard output at once, since a batch log is read while it grows. A full disk stops no run.
void print_line(std::string_view text);

// One line each on standard error. Control characters, which a file's contents could bring in, are replaced.
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// The width of the terminal on which standard output ends up, if it does. A launcher hands its ranks a pipe or a
/// pseudo-terminal wherever its own output goes, so under one it is the launcher's output that is looked at.
std::optional<int> terminal_width();

}  // namespace ringfuse::launch
