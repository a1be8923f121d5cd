#include <algorithm>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/tools/run/process_tree.hpp>

namespace ringfuse::launch::supervisor {
namespace {

std::filesystem::path proc_file(pid_t process, std::string_view name) {
  return fmt::format("/proc/{}/{}", process, name);
}

/// The first word after "NAME:" in the process's status; empty if the process is gone.
std::string status_field(pid_t process, std::string_view name) {
  std::ifstream status(proc_file(process, "status"));
  for (std::string line; std::getline(status, line);) {
    if (!line.starts_with(name)) continue;
    const std::string_view value = io::trimmed(std::string_view(line).substr(name.size()));
    return std::string(value.substr(0, value.find(' ')));
  }
  return {};
}

/// A process whose first thread has ended is shown as a zombie, while its other threads may still hold a GPU.
bool has_ended(pid_t process) {
  const std::string state = status_field(process, "State:");
  return state.empty() || (state == "Z" && status_field(process, "Threads:") == "1");
}

bool catches(pid_t process, int signal) {
  const std::uint64_t caught = std::strtoull(status_field(process, "SigCgt:").c_str(), nullptr, 16);
  return ((caught >> static_cast<unsigned>(signal - 1)) & 1U) != 0;
}

bool has_trap(std::istream&& script, std::string_view name) {
  for (std::string line; std::getline(script, line);) {
    const std::size_t trap = line.find("trap ");
    if (trap < line.find('#') && line.find(name, trap) != std::string::npos) return true;
  }
  return false;
}

/// Looks in the shell's arguments, and in the script that bash keeps open as descriptor 255.
bool script_has_trap(pid_t shell, int signal) {
  const std::string name = signal_name(signal).substr(3);
  std::error_code ignored;
  return has_trap(std::ifstream(proc_file(shell, "cmdline")), name) ||
         (std::filesystem::is_regular_file(proc_file(shell, "fd/255"), ignored) &&
          has_trap(std::ifstream(proc_file(shell, "fd/255")), name));
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

Processes children_of(pid_t parent) {
  Processes children;
  std::error_code ignored;
  for (std::filesystem::directory_iterator thread(proc_file(parent, "task"), ignored), end; thread != end;
       thread.increment(ignored)) {
    std::ifstream list(thread->path() / "children");
    for (pid_t child = 0; list >> child;) {
      if (!has_ended(child)) children.push_back(child);
    }
  }
  return children;
}

Processes descendants_of(pid_t parent) {
  Processes found = children_of(parent);
  for (std::size_t next = 0; next < found.size(); ++next) {
    const Processes children = children_of(found[next]);
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

bool is_stopped(pid_t process) { return status_field(process, "State:") == "T"; }

bool is_shell(pid_t process) {
  std::error_code ignored;
  const std::string name = std::filesystem::read_symlink(proc_file(process, "exe"), ignored).filename();
  return io::is_among(name, {"sh", "bash", "dash", "ksh", "ksh93", "zsh", "csh", "tcsh"});
}

bool has_socket(const Processes& processes, std::uint32_t inode) {
  const std::string name = fmt::format("socket:[{}]", inode);
  std::error_code ignored;
  for (const pid_t process : processes) {
    for (std::filesystem::directory_iterator file(proc_file(process, "fd"), ignored), end; file != end;
         file.increment(ignored)) {
      if (std::filesystem::read_symlink(*file, ignored) == name) return true;
    }
  }
  return false;
}

bool handles(pid_t process, int signal) {
  if (!catches(process, signal)) return false;
  // With a trap for EXIT, bash catches every signal that would end it, only to run that trap and end.
  return !is_shell(process) || !catches(process, SIGVTALRM) || script_has_trap(process, signal);
}

bool kill_descendants(const Processes& spared) {
  bool found_none = true;
  for (const pid_t child : children_of(getpid())) {
    if (std::ranges::count(spared, child) > 0) continue;
    found_none = false;
    const Processes below = descendants_of(child);
    kill(child, SIGKILL);
    for (const pid_t process : below) kill(process, SIGKILL);
  }
  return found_none;
}

std::string signal_name(int signal) {
  static const std::map<int, std::string> names{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},   {SIGABRT, "SIGABRT"},
      {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"},
      {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}};
  return names.contains(signal) ? names.at(signal) : fmt::format("signal {}", signal);
}

}  // namespace ringfuse::launch::supervisor
