#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ringfuse/comm/mpi/launcher.hpp>

namespace ringfuse::comm::mpi {

Environment launch_environment() {
  Environment environment;
  std::ifstream entries("/proc/self/environ");
  for (std::string entry; std::getline(entries, entry, '\0');) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos) environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

std::optional<int> launcher_rank() {
  const Environment environment = launch_environment();
  for (const std::string_view name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const auto found = environment.find(name); found != environment.end())
      return static_cast<int>(std::strtol(found->second.c_str(), nullptr, 10));
  }
  return std::nullopt;
}

void see_launchers_daemon_out() {
#if defined(SYS_pidfd_open) && defined(SYS_close_range)
  const pid_t parent = getppid();
  std::string name;
  std::ifstream("/proc/" + std::to_string(parent) + "/comm") >> name;
  if (name != "orted" && name != "prted") return;
  // By descriptor, so that no later process with its number can be hit.
  const auto daemon = static_cast<int>(syscall(SYS_pidfd_open, parent, 0));
  if (daemon < 0 || fork() != 0) return;

  // The daemon signals the rank's process group, and waits for the rank's pipes to close.
  setsid();
  dup2(daemon, 0);
  pollfd ended{.fd = 0, .events = POLLIN};
  if (syscall(SYS_close_range, 1, ~0U, 0) == 0 && poll(&ended, 1, 8000) == 0) {
    syscall(SYS_pidfd_send_signal, 0, SIGKILL, nullptr, 0);
  }
  _exit(0);
#endif
}

}  // namespace ringfuse::comm::mpi
