#pragma once

#include <string>
#include <vector>

#include <ringfuse/core/io/file.hpp>

namespace ringfuse::launch {

using Words = std::vector<std::string>;

/// Runs a program without a shell, with both its outputs in the file. Returns its status, as a shell would. It is
/// sent TERM if this process dies. Throws InputError if there is no such program.
int run_program(Words command, const io::File& output);

struct Answer {
  int status = 0;
  std::string text;
};

/// The same for a short question.
Answer ask_program(const Words& command);

/// A line that a POSIX shell reads as these words. It is printable, whatever bytes they have.
std::string shell_line(const Words& words);

/// Splits as a shell does, but expands nothing. Throws InputError.
Words split_words(const std::string& text);

/// ringfuse's error in a job's output, or else the lines that are likeliest to tell.
std::string reason_in(const std::string& output);

}  // namespace ringfuse::launch
