#include <array>
#include <cstdlib>

#include <fcntl.h>
#include <unistd.h>

#include <ringfuse/comm/profile/core_wait.hpp>

namespace ringfuse::comm {

CoreWait::CoreWait() : descriptor_(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC)) {}
CoreWait::~CoreWait() { close(descriptor_); }

double CoreWait::seconds() const {
  std::array<char, 80> text{};  // The nanoseconds on a core, those in the run queue, and a count.
  if (pread(descriptor_, text.data(), text.size() - 1, 0) <= 0) return 0;
  char* second = nullptr;
  std::strtoll(text.data(), &second, 10);
  return 1e-9 * static_cast<double>(std::strtoll(second, nullptr, 10));
}

}  // namespace ringfuse::comm
