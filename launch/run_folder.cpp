#include <algorithm>
#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/run_folder.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* run_name = "run.json";
constexpr const char* metrics_name = "metrics.jsonl";
constexpr const char* lock_name = ".lock";

bool is_there(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

bool is_named(const io::File& file, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(file.descriptor(), &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

[[noreturn]] void refuse_unwritable(const fs::path& path, std::string_view reason) {
  throw InputError(fmt::format("--out {} is not a writable folder ({}). Choose another", path.string(), reason));
}

}  // namespace

RunFolder::RunFolder(fs::path path, comm::Settings settings)
    : path_(std::move(path)), settings_(std::move(settings)), state_(State::finished) {
  // A finished run is left untouched, so its folder may well be read-only.
  if (is_there(summary_path()) && inspect() == State::finished) return;
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) refuse_unwritable(path_, error.message());
  lock();
  try {
    state_ = inspect();
  } catch (const InputError&) {
    unlink((path_ / lock_name).c_str());
    throw;
  }
}

RunFolder::~RunFolder() {
  if (lock_) unlink((path_ / lock_name).c_str());
}

fs::path RunFolder::weights_path() const { return path_ / "model.safetensors"; }
fs::path RunFolder::ranges_path() const { return path_ / "gradient_ranges.jsonl"; }
fs::path RunFolder::classes_path() const { return path_ / "classes.jsonl"; }
fs::path RunFolder::summary_path() const { return path_ / "summary.json"; }

/// The kernel drops the lock when its job dies. On a file system that has no locks, the run goes ahead without one.
void RunFolder::lock() {
  try {
    lock_ = std::make_unique<io::File>(path_ / lock_name, O_WRONLY | O_CREAT);
  } catch (const Error& error) {
    refuse_unwritable(path_, error.what());
  }
  const bool taken = flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (taken || !is_named(*lock_, path_ / lock_name)) {
    throw InputError(fmt::format("another job is writing to {}. Wait for it, or choose another --out", path_.string()));
  }
}

RunFolder::State RunFolder::inspect() const {
  if (is_there(summary_path())) {
    require_same_run(summary_path());
    return State::finished;
  }
  for (const fs::path& result : {weights_path(), path_ / metrics_name, ranges_path(), classes_path()}) {
    std::error_code unknown;
    if (!is_there(result) || fs::is_empty(result, unknown)) continue;
    if (!is_there(path_ / run_name)) {
      throw InputError(
          fmt::format("{} is not from this run, and will not be overwritten. Choose another --out", result.string()));
    }
    require_same_run(path_ / run_name);
    return State::interrupted;
  }
  if (is_there(path_ / run_name)) read_settings(path_ / run_name);  // Ours may be replaced; it led to nothing.
  return State::fresh;
}

void RunFolder::require_same_run(const fs::path& file) const {
  const comm::Settings stored = read_settings(file);
  const auto value_in = [](const comm::Settings& settings, const std::string& name) {
    const auto found = std::ranges::find(settings, name, &comm::Settings::value_type::first);
    return found == settings.end() ? "unset" : found->second;
  };
  for (const comm::Settings* each : {&settings_, &stored}) {
    for (const auto& [name, value] : *each) {
      if (value_in(stored, name) == value_in(settings_, name)) continue;
      throw InputError(fmt::format("{} holds the results of another run: its {} is {}, not {}. Choose another --out",
                                   path_.string(), name, value_in(stored, name), value_in(settings_, name)));
    }
  }
}

Record RunFolder::with_identity(Record record) const {
  record.insert(record.begin(), {{"format_version", results_format_version}, {"ringfuse", std::string(version())}});
  record.emplace_back("settings", settings_);
  return record;
}

void RunFolder::start_training() {
  try {
    io::write_atomically(path_ / run_name, to_json_page(with_identity({})));
    metrics_ = std::make_unique<io::File>(path_ / metrics_name, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  } catch (const Error& error) {
    refuse_unwritable(path_, error.what());
  }
}

void RunFolder::log(const Record& line) {
  const std::string text = to_json_line(line);
  try {
    metrics_->write(text);
    metrics_bytes_ += std::ssize(text);
  } catch (const Error&) {
    [[maybe_unused]] const int best_effort = ftruncate(metrics_->descriptor(), metrics_bytes_);
    throw;
  }
}

void RunFolder::finish(Record summary) const {
  if (metrics_) metrics_->sync();
  io::write_atomically(summary_path(), to_json_page(with_identity(std::move(summary))));
}

std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const fs::path& path, const comm::Settings& settings,
                                           bool& finished) {
  std::unique_ptr<RunFolder> folder;
  world.together([&] {
    if (world.rank() == 0 && !path.empty()) folder = std::make_unique<RunFolder>(path, settings);
  });
  finished = folder && folder->state() == RunFolder::State::finished;
  world.broadcast(std::as_writable_bytes(std::span(&finished, 1)), 0);
  return folder;
}

}  // namespace ringfuse::launch
