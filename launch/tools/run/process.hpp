#pragma once

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

#include <ringfuse/core/io/file.hpp>

// Runs other programs, and quotes and splits their command lines.

namespace ringfuse::launch {

using Words = std::vector<std::string>;

/// The fallback is for a variable that is unset or empty.
std::string environment_value(const char* name, const std::string& fallback = "");

/// Looks on the PATH. Throws InputError if there is no such program.
std::string find_program(const std::string& name);

/// A status of waitpid as a shell gives it: 128 plus the number of a signal that ended the process.
int shell_status(int wait_status);

/// A program that runs without a shell. It starts with no signal blocked, unless the options say so.
class Child {
 public:
  struct Options {
    /// Takes stdout and stderr, and stdin is then empty. Without it, the program shares this process's.
    const io::File* output = nullptr;
    const io::File* errors = nullptr;                               ///< Takes stderr in place of `output`.
    std::map<std::string, std::optional<std::string>> variables{};  ///< One without a value is removed.
    int signal_if_orphaned = SIGTERM;
    /// Keeps away the signals of this process's terminal and group, and SLURM's TERM to all of a job's processes.
    bool is_shielded = false;
    int input = -1;  ///< A descriptor for stdin.
  };

  /// Throws InputError if there is no such program.
  Child(Words command, const Options& options);

  pid_t id() const { return id_; }

  /// The status, as a shell would give it, once the program has ended.
  std::optional<int> poll();
  int wait();

  /// Does nothing once the status has been collected, since the id may be another process's by then.
  void send(int signal) const;

 private:
  pid_t id_;
  std::optional<int> status_;
};

/// Holds a program's output, which should be short.
class OutputBuffer {
 public:
  OutputBuffer();
  const io::File& file() const { return file_; }

  /// Without white space at either end.
  std::string text() const;

 private:
  io::File file_;
};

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
