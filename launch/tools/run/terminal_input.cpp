#include <array>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <ringfuse/launch/tools/run/terminal_input.hpp>

namespace ringfuse::launch::supervisor {

TerminalInput::TerminalInput() {
  std::array<int, 2> ends{};
  if (isatty(STDIN_FILENO) == 0 || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  fcntl(ends[1], F_SETFL, O_NONBLOCK);
  reader_.emplace(io::File::Adopt{ends[0]}, "a pipe");
  writer_.emplace(io::File::Adopt{ends[1]}, "a pipe");
}

void TerminalInput::forward() {
  pollfd typed{.fd = STDIN_FILENO, .events = POLLIN};
  // A job in the background would be stopped for reading.
  if (!writer_ || tcgetpgrp(STDIN_FILENO) != getpgrp() || poll(&typed, 1, 0) != 1) return;
  std::array<char, 4096> buffer{};
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count <= 0 || write(writer_->descriptor(), buffer.data(), count) < 0) writer_.reset();
}

}  // namespace ringfuse::launch::supervisor
