#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/tools/run/process.hpp>

namespace ringfuse::launch {
namespace {

bool is_program(const std::filesystem::path& path) {
  try {
    if (io::status_of(path).type != io::FileType::regular) return false;
    return io::call_with_retries(io::Action::read, path, [&] { return access(path.c_str(), X_OK); }) == 0;
  } catch (const InputError&) {
    return false;  // Access is denied.
  }
}

/// POSIX has no escapes within quotes, so unprintable bytes come from printf. A line break stays as it is, since `$()`
/// would drop it.
std::string shell_quoted(std::string_view word) {
  std::string text = "'";
  while (!word.empty()) {
    const io::Character next = io::first_character(word);
    const std::size_t length = next.is_printable() ? next.length : 1;
    if (word[0] == '\'') {
      text += R"('\'')";
    } else if (next.is_printable() || word[0] == '\n' || word[0] == '\t') {
      text += word.substr(0, length);
    } else {
      text += fmt::format(R"sh('"$(printf '\{:03o}')"')sh", static_cast<unsigned char>(word[0]));
    }
    word.remove_prefix(length);
  }
  return text + '\'';
}

Words environment_with(const std::map<std::string, std::optional<std::string>>& changes) {
  Words entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + '=' + *value);
  }
  return entries;
}

std::vector<char*> as_pointers(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

std::string environment_value(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  const bool has_folder = name.find('/') != std::string::npos;
  for (const std::string& folder : io::split(has_folder || path == nullptr ? "" : path, ':')) {
    const std::filesystem::path candidate = std::filesystem::path(folder) / name;
    if (is_program(candidate)) return candidate;
  }
  throw InputError(fmt::format("cannot run {}: there is no such program. Load its module, or give its path", name));
}

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

Child::Child(Words command, const Options& options) {
  const std::string program = find_program(command.at(0));
  Words environment = environment_with(options.variables);
  const std::vector<char*> arguments = as_pointers(command);
  const std::vector<char*> variables = as_pointers(environment);
  const io::File nothing("/dev/null", O_RDONLY);
  id_ = fork();
  if (id_ < 0) throw Error(fmt::format("cannot run {}: {}", program, io::last_system_error()));
  if (id_ > 0) return;

  prctl(PR_SET_PDEATHSIG, options.signal_if_orphaned);
  if (options.input >= 0) dup2(options.input, STDIN_FILENO);
  if (options.output != nullptr) {
    dup2(nothing.descriptor(), STDIN_FILENO);
    dup2(options.output->descriptor(), STDOUT_FILENO);
    dup2((options.errors != nullptr ? options.errors : options.output)->descriptor(), STDERR_FILENO);
  }
  sigset_t blocked;
  sigemptyset(&blocked);
  if (options.is_shielded) {
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    setsid();
  }
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  execvpe(program.c_str(), arguments.data(), variables.data());
  _exit(126);
}

std::optional<int> Child::poll() {
  if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) == id_) status_ = shell_status(status);
  return status_;
}

int Child::wait() {
  int status = 0;
  while (!status_ && waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  status_ = status_.value_or(shell_status(status));
  return *status_;
}

void Child::send(int signal) const {
  if (!status_) kill(id_, signal);
}

OutputBuffer::OutputBuffer() : file_(io::File::Adopt{memfd_create("output", MFD_CLOEXEC)}, "a program's output") {}

std::string OutputBuffer::text() const {
  std::string text(std::max<off_t>(lseek(file_.descriptor(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(file_.descriptor(), text.data(), text.size(), 0), 0));
  return std::string(io::trimmed(text));
}

int run_program(Words command, const io::File& output) { return Child(std::move(command), {.output = &output}).wait(); }

ProgramOutput capture_output(const Words& command) {
  const OutputBuffer output;
  const int status = run_program(command, output.file());
  return {status, output.text()};
}

std::string shell_line(const Words& words) {
  Words quoted;
  for (const std::string& word : words) {
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             std::string_view("-_./:,=+@").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    // In the first word, an equals sign makes an assignment. At the start of any word, zsh expands it to a path.
    const bool assigns = quoted.empty() ? word.find('=') != std::string::npos : word.starts_with('=');
    if (!word.empty() && !assigns && std::ranges::all_of(word, is_plain)) {
      quoted.push_back(word);
    } else {
      quoted.push_back(shell_quoted(word));
    }
  }
  return fmt::format("{}", fmt::join(quoted, " "));
}

Words split_words(const std::string& text) {
  Words words;
  bool is_between = true;
  char quote = '\0';
  for (std::size_t place = 0; place < text.size(); ++place) {
    const char letter = text[place];
    if (quote == '\0' && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      is_between = true;
      continue;
    }
    if (std::exchange(is_between, false)) words.emplace_back();
    if (letter == '\\' && quote != '\'' && place + 1 < text.size()) {
      words.back() += text[++place];
    } else if (quote == '\0' ? letter == '\'' || letter == '"' : letter == quote) {
      quote = quote == '\0' ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != '\0' || words.empty()) throw InputError("expected words as for a shell, with every quote closed");
  return words;
}

}  // namespace ringfuse::launch
