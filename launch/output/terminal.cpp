#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/comm/backends/mpi/launcher.hpp>
#include <ringfuse/core/io/storage.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/terminal.hpp>

namespace ringfuse::launch {
namespace {

void write_line(std::FILE* stream, std::string text) {
  text += '\n';
  // Only a regular file gets the storage deadline: a pipe to a pager may block for any time.
  struct stat status {};
  const std::filesystem::path name = "the job's output";
  std::optional<io::WatchedCall> watched(std::in_place, io::Action::write, name);
  if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode)) watched.reset();
  (void)std::fwrite(text.data(), 1, text.size(), stream);
  (void)std::fflush(stream);
}

void print_notice(std::string_view kind, std::string_view message) {
  write_line(stderr, io::printable(fmt::format("ringfuse: {}: {}", kind, message)));
}

std::optional<int> width_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string output_of(pid_t process) { return fmt::format("/proc/{}/fd/1", process); }

std::optional<int> output_width_of(pid_t process) {
  struct stat status {};
  if (stat(output_of(process).c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) return std::nullopt;
  const int descriptor = open(output_of(process).c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const std::optional<int> width = width_of(descriptor);
  close(descriptor);
  return width;
}

/// The launcher is among a rank's ancestors only if it runs on the rank's node.
std::optional<pid_t> find_launcher() {
  for (pid_t process = getppid(); process > 1;) {
    std::string status;  // "PID (NAME) STATE PARENT ..."
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), status);
    const std::size_t name_end = status.rfind(')');
    if (name_end == std::string::npos) break;
    const std::string_view name = std::string_view(status).substr(status.find('(') + 1);
    for (const std::string_view launcher : {"mpirun", "mpiexec", "orterun", "prterun"}) {
      if (name.starts_with(launcher)) return process;
    }
    char state = 0;
    if (!(std::istringstream(status.substr(name_end + 1)) >> state >> process)) break;
  }
  return std::nullopt;
}

}  // namespace

std::string format_columns(std::vector<std::vector<std::string>> rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = io::printable(row[column]);
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      text += row[column] + std::string(widths[column] - row[column].size() + 2, ' ');
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

void print_line(std::string_view text) { write_line(stdout, io::printable_lines(text)); }

void replace_last_line(std::string_view text) {
  // Every drawing ends its line and the next one moves back up, since some launchers forward only whole lines.
  write_line(stdout, "\033[A\r\033[K" + io::printable(text));
}

void print_error(std::string_view message) { print_notice("error", message); }
void print_warning(std::string_view message) { print_notice("warning", message); }

std::optional<int> terminal_width() {
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && std::string_view(kind) == "dumb") return std::nullopt;
  if (!comm::mpi::launcher_rank()) return width_of(STDOUT_FILENO);

  struct stat status {};
  if (fstat(STDOUT_FILENO, &status) != 0 || S_ISREG(status.st_mode)) return std::nullopt;  // A wrapper's log file.
  const std::optional<pid_t> launcher = find_launcher();
  return launcher ? output_width_of(*launcher) : std::nullopt;
}

}  // namespace ringfuse::launch
