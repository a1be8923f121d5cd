#pragma once

#include <optional>

#include <ringfuse/core/io/file.hpp>

namespace ringfuse::launch::supervisor {

/// Passes what is typed on to a launcher, which is kept off the terminal so that only `run` gets its signals.
class TerminalInput {
 public:
  TerminalInput();

  /// For the launcher's stdin; -1 if this process's own is no terminal, and serves as it is.
  int descriptor() const { return reader_ ? reader_->descriptor() : -1; }

  /// Never blocks.
  void forward();

 private:
  std::optional<io::File> reader_;
  std::optional<io::File> writer_;
};

}  // namespace ringfuse::launch::supervisor
