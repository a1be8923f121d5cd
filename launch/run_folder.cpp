#include <cerrno>
#include <fstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ringfuse/launch/command.hpp>
#include <ringfuse/launch/run_folder.hpp>
#include <ringfuse/launch/settings_change.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* run_name = "run.json";
constexpr const char* metrics_name = "metrics.jsonl";

bool is_there(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

[[noreturn]] void refuse_unwritable(const fs::path& path, std::string_view reason) {
  throw InputError(fmt::format("--out {} is not a writable folder ({}). Choose another", path.string(), reason));
}

/// Of the whole lines at the start of the log, as far as their steps rise and stay within `last_step`.
std::int64_t bytes_logged_until(const fs::path& metrics, std::int64_t last_step) {
  std::ifstream file(metrics);
  std::int64_t bytes = 0;
  std::int64_t before = 0;
  for (std::string line; before < last_step && std::getline(file, line) && !file.eof(); bytes += std::ssize(line) + 1) {
    const std::optional<std::int64_t> step = step_of_line(line);
    if (!step || *step <= before || *step > last_step) break;
    before = *step;
  }
  return bytes;
}

}  // namespace

RunFolder::RunFolder(RunRequest request) : request_(std::move(request)), checkpoints_(request_.path) {
  if (is_finished()) return;  // It is left untouched, so its folder may well be read-only.
  std::error_code error;
  fs::create_directories(request_.path, error);
  if (error) refuse_unwritable(request_.path, error.message());
  try {
    lock_.emplace(request_.path, FolderLock::Timing());
  } catch (const InputError&) {
    throw;
  } catch (const Error& failure) {
    refuse_unwritable(request_.path, failure.what());
  }
  state_ = inspect();
}

fs::path RunFolder::weights_path() const { return request_.path / "model.safetensors"; }
fs::path RunFolder::ranges_path() const { return request_.path / "gradient_ranges.jsonl"; }
fs::path RunFolder::classes_path() const { return request_.path / "classes.jsonl"; }
fs::path RunFolder::accounts_path() const { return request_.path / "accounts.json"; }
fs::path RunFolder::events_path() const { return request_.path / "tensorboard"; }
fs::path RunFolder::summary_path() const { return request_.path / "summary.json"; }

bool RunFolder::is_finished() const {
  if (!is_there(summary_path())) return false;
  const SettingsChange change(read_settings(summary_path()), request_.settings);
  if (change.is_none()) return true;
  const std::string remedy =
      !change.changes("--global-batch")
          ? "Choose another --out"
          : fmt::format("Choose another --out, or pass --global-batch {}", change.earlier("--global-batch"));
  if (!change.lengthens()) change.refuse(request_.path, remedy);
  if (const SettingsChange rest = change.obstacles(request_.warmup_follows_length); !rest.is_none())
    rest.refuse(request_.path, remedy);
  if (checkpoints_.steps().empty())
    change.refuse(request_.path, "It has no checkpoint to go on from. Choose another --out");
  return false;
}

RunFolder::State RunFolder::inspect() {
  if (is_finished()) return State::finished;
  const fs::path run = request_.path / run_name;
  if (!checkpoints_.steps().empty()) {
    find_checkpoint();
    return State::interrupted;
  }
  for (const fs::path& result : {weights_path(), request_.path / metrics_name, ranges_path(), classes_path()}) {
    std::error_code unknown;
    if (!is_there(result) || fs::is_empty(result, unknown)) continue;
    if (!is_there(run)) {
      throw InputError(
          fmt::format("{} is not from this run, and will not be overwritten. Choose another --out", result.string()));
    }
    const auto rest = SettingsChange(read_settings(run), request_.settings).obstacles(request_.warmup_follows_length);
    if (!rest.is_none()) rest.refuse(request_.path, "Choose another --out");
    return State::interrupted;
  }
  if (is_there(run)) read_settings(run);  // Ours may be replaced; it led to nothing.
  return State::fresh;
}

void RunFolder::find_checkpoint() {
  search_ = checkpoints_.find_newest();
  if (!search_.intact) {
    std::string list;
    for (const auto& [path, reason] : search_.passed_over)
      list += fmt::format("{}{}: {}", list.empty() ? "" : "; ", path.filename().string(), reason);
    throw InputError(fmt::format(
        "every checkpoint in {0} is damaged ({1}). Restore one from a backup; or, to start again, move {0} away",
        checkpoints_.folder().string(), list));
  }
  const SettingsChange rest =
      SettingsChange(search_.intact->manifest.settings, request_.settings).obstacles(request_.warmup_follows_length);
  if (rest.is_none()) return;
  rest.refuse(request_.path,
              fmt::format("Choose another --out, or resume with its settings. --init {} starts from its weights",
                          (search_.intact->path / "model.safetensors").string()));
}

Record RunFolder::with_identity(Record record) const {
  record.insert(record.begin(), {{"format_version", results_format_version}, {"ringfuse", std::string(version())}});
  record.emplace_back("settings", request_.settings);
  return record;
}

void RunFolder::start_training(std::int64_t steps_done) {
  checkpoints_.sweep();  // First, in case the disk is full.
  try {
    io::write_atomically(request_.path / run_name, to_json_page(with_identity({})));
    if (is_there(summary_path())) {
      const SettingsChange change(read_settings(summary_path()), request_.settings);
      fs::rename(summary_path(),
                 request_.path / fmt::format("summary-step-{}.json", std::stoll(change.earlier(length_setting))));
    }
    metrics_ = std::make_unique<io::File>(request_.path / metrics_name, O_WRONLY | O_CREAT | O_APPEND);
    metrics_bytes_ = bytes_logged_until(request_.path / metrics_name, steps_done);
    if (ftruncate(metrics_->descriptor(), metrics_bytes_) != 0 && errno != EINVAL) throw Error(io::last_system_error());
  } catch (const std::exception& error) {
    refuse_unwritable(request_.path, error.what());
  }
}

void RunFolder::log(const Record& line) {
  lock_->require_recently_held();
  const std::string text = to_json_line(line);
  try {
    metrics_->write(text);
    metrics_bytes_ += std::ssize(text);
  } catch (const Error&) {
    [[maybe_unused]] const int best_effort = ftruncate(metrics_->descriptor(), metrics_bytes_);
    throw;
  }
}

void RunFolder::prepare_commit() const {
  if (lock_) lock_->require_held();
  if (metrics_) metrics_->sync();
}

void RunFolder::finish(Record summary) const {
  prepare_commit();
  io::write_atomically(summary_path(), to_json_page(with_identity(std::move(summary))));
}

std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const RunRequest& request, bool& finished) {
  std::unique_ptr<RunFolder> folder;
  world.together([&] {
    const comm::Activity::Scope reading = world.activity().take_long("the opening of --out");
    if (world.rank() == 0 && !request.path.empty()) folder = std::make_unique<RunFolder>(request);
  });
  world.activity().enter("start-up");
  finished = folder && folder->state() == RunFolder::State::finished;
  world.broadcast(std::as_writable_bytes(std::span(&finished, 1)), 0);
  return folder;
}

}  // namespace ringfuse::launch
