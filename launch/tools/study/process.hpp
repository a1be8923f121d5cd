#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/io/file.hpp>

// Runs other programs, and quotes and splits their command lines.

namespace ringfuse::launch {

using Words = std::vector<std::string>;

/// Looks on the PATH. Throws InputError if there is no such program.
std::string find_program(const std::string& name);

/// Runs a program without a shell, with stdout and stderr in `output`. Returns its status, as a shell would. It is
/// sent TERM if this process dies. Throws InputError if there is no such program.
int run_program(Words command, const io::File& output);

struct ProgramOutput {
  int status = 0;
  std::string text;
};

/// As `run_program`, but returns the output, which should be short.
ProgramOutput capture_output(const Words& command);

/// A line that a POSIX shell reads as these words. It is printable, whatever bytes they have.
std::string shell_line(const Words& words);

/// Splits as a shell does, but expands nothing. Throws InputError.
Words split_words(const std::string& text);

}  // namespace ringfuse::launch
