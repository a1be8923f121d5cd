#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iterator>
#include <map>
#include <optional>
#include <sstream>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/job.hpp"

namespace ringfuse::testing {
namespace {

/// Sets the variables of Open MPI 4 and 5; an MPI ignores those that it does not know.
Words environment() {
  return words(
      "env TERM=xterm ASAN_OPTIONS=detect_leaks=0 "  // MPI leaks.
      "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 "
      "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none "
      "OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMP_NUM_THREADS=1 "  // Tests share cores.
      "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_odls_base_sigkill_timeout=0");
}

Words launcher(int ranks) {
  const char* other = std::getenv("RINGFUSE_TEST_MPIRUN");
  return {other != nullptr ? other : RINGFUSE_MPIRUN, "-n", std::to_string(ranks)};
}

/// A pseudo-terminal, and what has been written to it.
class Terminal {
 public:
  Terminal() : descriptor_(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
    if (descriptor_ < 0 || grantpt(descriptor_) != 0 || unlockpt(descriptor_) != 0) throw std::runtime_error("no pty");
  }
  ~Terminal() { close(descriptor_); }

  std::string path() const { return ptsname(descriptor_); }

  const std::string& drain() {
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(descriptor_, buffer.data(), buffer.size())) > 0;) {
      text_.append(buffer.data(), count);
    }
    return text_;
  }

 private:
  int descriptor_;
  std::string text_;
};

pid_t spawn(Words command, const fs::path& folder, const fs::path& output, const fs::path& errors) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT | O_NOCTTY, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t process = 0;
  const int error = posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);
  return process;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

Words endless_training(const std::string& flags) {
  return words(
      "train --model cnn --data synthetic --device cpu --batch-size 2 --steps 1000000 --lr 0 --log-every 1 "
      "--out out --stall-timeout " +
      std::to_string(short_stall_timeout) + " " + flags);
}

Words bare(const Words& arguments, const std::string& program) {
  return Words{fs::read_symlink("/proc/self/exe").replace_filename(program)} + arguments;
}

Words mpirun(int ranks, const Words& arguments, const std::string& program) {
  return launcher(ranks) + bare(arguments, program);
}

/// A shell picks each rank's command, since Open MPI 5.0's colon syntax crashes when it oversubscribes.
Words mpirun_each(const std::vector<Words>& arguments, const std::vector<Words>& variables,
                  const std::string& program) {
  Words command = launcher(static_cast<int>(arguments.size())) +
                  Words{"sh", "-c", R"(shift "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"; eval "exec env $1")", "sh"};
  for (std::size_t rank = 0; rank < arguments.size(); ++rank) {
    std::ostringstream line;
    for (const std::string& word : (variables.empty() ? Words() : variables[rank]) + bare(arguments[rank], program))
      line << std::quoted(word) << ' ';
    command.push_back(line.str());
  }
  return command;
}

Words Ended::messages() const {
  Words lines = lines_of(errors);
  std::erase_if(lines, [](const std::string& line) { return !line.starts_with("ringfuse: error: "); });
  return lines;
}

struct Running::State {
  Scratch logs;
  std::unique_ptr<Terminal> terminal;
  pid_t process = 0;
  std::optional<int> status;
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);

  /// Sleeps briefly before it returns false, so that callers can poll it.
  bool has_ended() {
    int raw = 0;
    if (!status && waitpid(process, &raw, WNOHANG) != 0)
      status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    if (status) return true;
    if (terminal) terminal->drain();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the job hung: " + read_file(logs / "errors"));
    return false;
  }
};

Running::Running(const Words& command, const Scratch& folder, Output output) : state_(std::make_unique<State>()) {
  const Scratch& logs = state_->logs;
  // Open MPI's jobs race for one session folder when they start or end together.
  const std::string session = "OMPI_MCA_orte_tmpdir_base=" + logs.path().string();
  if (output == Output::terminal) state_->terminal = std::make_unique<Terminal>();
  state_->process = spawn(environment() + Words{session} + command, folder.path(),
                          state_->terminal ? fs::path(state_->terminal->path()) : logs / "out", logs / "errors");
}

Running::Running(Running&& other) noexcept = default;

Running::~Running() {
  if (!state_ || state_->status) return;
  kill(state_->process, SIGTERM);
  waitpid(state_->process, nullptr, 0);
}

void Running::wait_for_lines(const fs::path& file, std::size_t count) {
  while (!fs::exists(file) || lines_of(read_file(file)).size() < count) {
    if (state_->has_ended()) throw std::runtime_error("the job ended early: " + errors());
  }
}

Ended Running::finish() {
  while (!state_->has_ended()) {
  }
  return {*state_->status, state_->terminal ? state_->terminal->drain() : read_file(state_->logs / "out"), errors()};
}

std::string Running::errors() const {
  std::string text = read_file(state_->logs / "errors");
  const std::size_t warning = text.find("Start at most a rank for each core\n");
  if (warning == std::string::npos) return text;
  const std::size_t begin = text.rfind('\n', warning) + 1;
  return text.erase(begin, text.find('\n', warning) + 1 - begin);
}

std::vector<int> Running::ranks() const {
  std::vector<int> family{state_->process};  // MPICH puts a proxy in between.
  for (std::size_t next = 0; next < family.size(); ++next) {
    std::error_code ended;
    for (const fs::path& thread :
         fs::directory_iterator(fs::path("/proc") / std::to_string(family[next]) / "task", ended)) {
      std::ifstream list(thread / "children");
      family.insert(family.end(), std::istream_iterator<int>(list), {});
    }
  }
  return ranks_among(family);
}

Ended run(const Words& command, const Scratch& folder, Output output) {
  return Running(command, folder, output).finish();
}

std::vector<int> ranks_among(const std::vector<int>& processes) {
  std::map<int, int> by_rank;
  for (const int process : processes) {
    std::ifstream variables(fs::path("/proc") / std::to_string(process) / "environ");
    for (std::string variable; std::getline(variables, variable, '\0');) {
      if (variable.starts_with("OMPI_COMM_WORLD_RANK=") || variable.starts_with("PMI_RANK=")) {
        by_rank[std::stoi(variable.substr(variable.find('=') + 1))] = process;
      }
    }
  }
  std::vector<int> ranks;
  ranks.reserve(by_rank.size());
  for (const auto& [rank, process] : by_rank) ranks.push_back(process);
  return ranks;
}

bool have_ended(const std::vector<int>& processes) {
  for (int attempt = 0; attempt < 1200 && !ranks_among(processes).empty(); ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return ranks_among(processes).empty();
}

}  // namespace ringfuse::testing
