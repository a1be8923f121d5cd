#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/comm/watchdog/job_record.hpp>

namespace ringfuse::comm {

bool record_event(std::string_view event, std::int64_t number) noexcept {
  const char* path = std::getenv(job_record_variable);
  // The variable may name any file, so only a pipe is written to.
  struct stat status {};
  if (path == nullptr || stat(path, &status) != 0 || !S_ISFIFO(status.st_mode)) return false;
  const int pipe = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  std::array<char, 64> line{};
  const int length = std::snprintf(line.data(), line.size(), "%.*s %" PRId64 "\n", static_cast<int>(event.size()),
                                   event.data(), number);
  const bool is_written = write(pipe, line.data(), length) > 0;
  close(pipe);
  return is_written;
}

}  // namespace ringfuse::comm
