#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/watchdog/job_record.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/checkpoint/parallel_checksums.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/run_folder.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

/// Runs a job's first writes. If the file system denies them, that is a bad --out rather than a storage failure.
void run_first_writes(const fs::path& folder, const std::function<void()>& write) {
  try {
    write();
  } catch (const io::StorageError& error) {
    // A folder that was writable before has been remounted read-only after errors.
    if (!error.is_permanent() || (error.code() == EROFS && io::path_exists(folder / run_name))) throw;
    throw InputError(
        fmt::format("--out {} is not a writable folder ({}). Choose another", folder.string(), error.cause()));
  }
}

}  // namespace

RunFolder::RunFolder(RunRequest request)
    : request_(std::move(request)), checkpoints_(request_.path), disk_full_(request_.path) {
  // Nothing is written for a finished run, so its folder may be read-only.
  if (is_run_finished(request_) && !request_.repeats_finished_run) return;
  run_first_writes(request_.path, [this] {
    io::create_folders(request_.path);
    lock_.emplace(request_.path, FolderLock::Timing());
  });
  state_ = inspect_folder(request_);
  request_.checksums = nullptr;  // It may need other ranks, which help only now.
}

JsonRecord RunFolder::with_version_and_settings(JsonRecord record) const {
  record.insert(record.begin(), {{"format_version", results_format_version}, {"ringfuse", std::string(version())}});
  record.emplace_back("settings", request_.settings);
  return record;
}

void RunFolder::write_run_file() {
  JsonRecord fields{{RunFile::keep_key, state_.keep_checkpoints}};
  if (state_.diverged_after) fields.emplace_back(RunFile::healthy_key, *state_.diverged_after);
  const std::string text = to_indented_json(with_version_and_settings(std::move(fields)));
  const fs::path path = path_of(run_name);
  // An unchanged file is not rewritten, so that a job can resume on a full disk.
  if (!io::path_exists(path) || io::read_start(path, text.size() + 1) != text) write_freeing_space(path, text);
  disk_full_.resume_logs();
}

void RunFolder::start_predicting(std::string_view name) {
  if (state_.run == RunState::fresh && has_contents(path_of(name)))
    throw_not_overwritten(path_of(name), "is not from this run");
  if (state_.run == RunState::fresh) run_first_writes(request_.path, [this] { write_run_file(); });
}

void RunFolder::start_training(std::int64_t steps_done) {
  try {
    checkpoints_.remove_partial();  // First, in case the disk is full.
  } catch (const Error&) {          // NOLINT(bugprone-empty-catch): it is tried again after each checkpoint.
  }
  run_first_writes(request_.path, [this] {
    write_run_file();
    const fs::path summary = path_of(summary_name);
    if (!io::path_exists(summary)) return;
    io::rename_path(summary, io::unused_path(path_of(earlier_summary_name(read_run_file(summary).steps))));
  });
  metrics_ = open_step_log(path_of(metrics_name), steps_done, logs_are_paused());
}

void RunFolder::log(const JsonRecord& line) {
  lock_->require_recently_held();
  metrics_->append(to_json_line(line));
}

void RunFolder::start_validation(std::int64_t last_step) {
  validations_ = open_step_log(path_of(validation_name), last_step, logs_are_paused());
}

void RunFolder::log_validation(const JsonRecord& line) {
  lock_->require_recently_held();
  validations_->append(to_json_line(line));
}

std::vector<io::LogFile*> RunFolder::logs() const {
  std::vector<io::LogFile*> open{metrics_.get(), validations_.get()};
  std::erase(open, nullptr);
  return open;
}

std::vector<std::string> RunFolder::set_model_files(ModelFiles files) {
  std::vector<std::string> warnings;
  for (const auto& [name, contents] : files) {
    const fs::path path = path_of(name);
    if (!has_contents(path) || start_of_file(path, contents.size() + 1) == contents) continue;
    if (state_.run == RunState::fresh) throw_not_overwritten(path, "is not from this run");
    warnings.push_back(fmt::format("{} is not as this run would write it, and is left alone", path.string()));
  }
  model_files_ = std::move(files);
  return warnings;
}

void RunFolder::save_model_files() const {
  const std::scoped_lock lock(model_files_mutex_);
  for (const auto& [name, contents] : model_files_) {
    if (!has_contents(path_of(name))) io::write_atomically(path_of(name), contents);
  }
}

void RunFolder::write_freeing_space(const fs::path& path, std::string_view text) {
  disk_full_.write(std::ssize(text), {request_.settings, state_.healthy_until},
                   [&] { io::write_atomically(path, text); });
}

void RunFolder::prune(std::int64_t healthy_until) const {
  try {
    checkpoints_.prune({request_.settings, healthy_until}, state_.keep_checkpoints);
    checkpoints_.remove_partial();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): an extra checkpoint does no harm.
  }
}

std::string RunFolder::save_checkpoint(const Manifest& manifest, const CheckpointFiles& files) {
  const bool was_nearly_full = disk_full_.has_freed_space();
  state_.healthy_until = manifest.totals.losses.healthy_until;
  lock_->require_held();
  disk_full_.write(files.bytes(), {request_.settings, state_.healthy_until, /*keeps_newest=*/false}, [&] {
    save_model_files();
    checkpoints_.write(manifest, files, [this] {
      disk_full_.resume_logs();
      for (io::LogFile* log : logs()) log->flush();
      lock_->require_held();
    });
  });
  comm::record_event("step", manifest.step());
  prune(state_.healthy_until);
  try {
    if (std::exchange(state_.diverged_after, std::nullopt)) write_run_file();
    if (std::exchange(state_.has_corrupt_image_marker, false)) io::remove_file(path_of(corrupt_image_name));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a stale marker only allows more settings to change.
  }
  if (disk_full_.has_freed_space() == was_nearly_full) return {};
  return fmt::format(
      "the disk of {} is nearly full, so older checkpoints are removed before a new one is written. Free some space",
      request_.path.string());
}

std::string RunFolder::record_divergence(std::int64_t healthy_until) {
  state_.diverged_after = state_.healthy_until = healthy_until;
  try {
    lock_->require_held();
    write_run_file();
    const std::optional<Manifest> healthy = checkpoints_.newest_manifest(healthy_until);
    return fmt::format(". With a lower --lr and --out {}, the command {}", request_.path.string(),
                       healthy ? fmt::format("resumes from {}, the last healthy checkpoint",
                                             checkpoints_.path_of(healthy->step()).string())
                               : "starts again");
  } catch (const Error&) {
    return {};
  }
}

std::string RunFolder::save_if_possible(std::string_view name, std::string text) const {
  lock_->require_held();
  try {
    return io::try_best_effort(path_of(name), [path = path_of(name), text = std::move(text)] {
      check_existing_log(path);
      io::write_atomically(path, text);
    });
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string RunFolder::save(std::string_view name, std::string_view text) {
  lock_->require_held();
  const fs::path path = path_of(name);
  std::string warning;
  if (has_contents(path) && (name == summary_name || !is_own_result(path))) warning = rename_existing(path, path);
  write_freeing_space(path, text);
  return warning;
}

/// Earlier weights take the step of the latest `summary-step-N.json`, if there is one.
fs::path RunFolder::name_for_earlier_weights() const {
  std::int64_t step = 0;
  for (const io::FolderEntry& entry : io::list_folder(request_.path)) {
    if (entry.name.starts_with(earlier_summary_prefix) && entry.name.ends_with(".json"))
      step = std::max<std::int64_t>(step, std::strtoll(&entry.name[earlier_summary_prefix.size()], nullptr, 10));
  }
  return step > 0 ? path_of(fmt::format("model-step-{}.safetensors", step)) : path_of(weights_name);
}

std::string RunFolder::save_weights(const WeightFiles& files) {
  std::string warning;
  const auto keep_earlier = [&] {
    lock_->require_held();
    warning = files.rename_earlier(request_.path, name_for_earlier_weights());
  };
  lock_->require_held();
  state_.healthy_until = state_.diverged_after.value_or(CheckpointStore::any_step);
  disk_full_.write(files.bytes(), {request_.settings, state_.healthy_until, /*keeps_newest=*/false}, [&] {
    save_model_files();
    files.write(request_.path, keep_earlier);
  });
  prune(state_.healthy_until);
  return warning;
}

std::string RunFolder::finish(JsonRecord summary) {
  for (io::LogFile* log : logs()) log->finish();
  std::string warning = save(summary_name, to_indented_json(with_version_and_settings(std::move(summary))));
  disk_full_.resume_logs();
  return warning;
}

void record_corrupt_image(const fs::path& out) {
  io::try_best_effort(out, [path = out / corrupt_image_name] { io::write_file(path, [](io::File& /*empty*/) {}); });
}

std::unique_ptr<RunFolder> open_run_folder(comm::World& world, RunRequest request, bool& finished, bool is_shared) {
  std::unique_ptr<RunFolder> folder;
  const auto open = [&] {
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the opening of --out");
    if (world.rank() == 0 && !request.path.empty()) folder = std::make_unique<RunFolder>(request);
  };
  world.run_and_sync_errors([&] { is_shared ? with_parallel_checksums(world, request.checksums, open) : open(); });
  world.activity().enter("start-up");
  finished = folder && folder->state() == RunState::finished;
  world.broadcast(std::as_writable_bytes(std::span(&finished, 1)), 0);
  if (!is_shared || finished) return folder;
  world.run_and_sync_errors([&] {
    if (io::path_exists(request.path / FolderLock::file_name)) return;
    throw InputError(
        fmt::format("--out {} is not the folder that rank 0 sees, but with --zero every rank writes its part of a "
                    "checkpoint. Name a "
                    "folder on a shared file system",
                    request.path.string()));
  });
  return folder;
}

}  // namespace ringfuse::launch
