#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>

namespace ringfuse::comm::mpi {
namespace {

using ProcessFolder = std::filesystem::path;

std::vector<std::string> entries_of(const std::filesystem::path& file) {
  std::vector<std::string> entries;
  std::ifstream stream(file);
  for (std::string entry; std::getline(stream, entry, '\0');) entries.push_back(entry);
  return entries;
}

Environment environment_of(const ProcessFolder& process) {
  Environment environment;
  for (const std::string& entry : entries_of(process / "environ")) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos) environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

std::string job_of(const ProcessFolder& process) { return environment_of(process)["PMIX_NAMESPACE"]; }

pid_t parent_of(const ProcessFolder& process) {
  std::string status;  // "PID (NAME) STATE PARENT ..."
  std::getline(std::ifstream(process / "stat"), status, '\0');
  char state = 0;
  pid_t parent = 0;
  std::istringstream(status.substr(status.rfind(')') + 1)) >> state >> parent;
  return parent;
}

bool is_daemon_name(const std::string& name) { return name == "orted" || name == "prted"; }

Daemon daemon_at(pid_t id) {
  const ProcessFolder folder = "/proc/" + std::to_string(id);
  Daemon daemon;
  std::ifstream(folder / "comm") >> daemon.name;
  if (!is_daemon_name(daemon.name)) return daemon;
  daemon.arguments = entries_of(folder / "cmdline");
  std::error_code ignored_error;
  for (std::filesystem::directory_iterator process("/proc", ignored_error), end; process != end;
       process.increment(ignored_error)) {
    // A child without a job is an ssh to the next daemon, or has ended.
    const std::string job = parent_of(process->path()) == id ? job_of(process->path()) : "";
    if (!job.empty()) daemon.jobs.push_back(job);
  }
  return daemon;
}

/// Returns the namespace of the daemons that mpirun started for `job`, or empty if mpirun did not start it. The daemons
/// are job 0 of a launch, and mpirun's ranks are job 1.
std::string daemon_namespace(const std::string& daemon_name, const std::string& job) {
  if (daemon_name == "orted") {
    const std::int64_t number = std::strtoll(job.c_str(), nullptr, 10);  // The launch is in its upper 16 bits.
    return number % 65536 == 1 ? std::to_string(number - 1) : "";
  }
  // As in "prterun-HOST-PID@1", after the program that started the daemons.
  const std::string starter = job.substr(0, job.find_first_of("-."));
  const bool ends_with_its_job = starter == "prterun" || starter == "mpirun" || starter == "mpiexec";
  return ends_with_its_job && job.ends_with("@1") ? job.substr(0, job.size() - 1) + '0' : "";
}

}  // namespace

Environment launch_environment() { return environment_of("/proc/self"); }

std::optional<int> launcher_rank() {
  const Environment environment = launch_environment();
  for (const std::string_view name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const auto found = environment.find(name); found != environment.end())
      return static_cast<int>(std::strtol(found->second.c_str(), nullptr, 10));
  }
  return std::nullopt;
}

bool is_dedicated_to(const Daemon& daemon, const std::string& job) {
  const std::string own_job = is_daemon_name(daemon.name) ? daemon_namespace(daemon.name, job) : "";
  return !own_job.empty() && std::ranges::count(daemon.arguments, own_job) > 0 &&
         std::ranges::count(daemon.jobs, job) == std::ssize(daemon.jobs);
}

void kill_daemon_after_abort() {
#if defined(SYS_pidfd_open) && defined(SYS_close_range)
  const pid_t parent = getppid();
  if (!is_dedicated_to(daemon_at(parent), job_of("/proc/self"))) return;
  // Use a pidfd, so that a later process that reuses the pid cannot be killed.
  const auto daemon = static_cast<int>(syscall(SYS_pidfd_open, parent, 0));
  if (daemon < 0 || getppid() != parent || fork() != 0) return;

  // Detach: the daemon signals the rank's process group, and waits for the rank's pipes to close.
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
