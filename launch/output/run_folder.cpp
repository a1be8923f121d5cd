#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/version.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/config/checkpoint_config.hpp>
#include <ringfuse/launch/output/job_record.hpp>
#include <ringfuse/launch/output/run_folder.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view earlier_summary_prefix = "summary-step-";

/// For the first writes to a folder, where a refusal means that it was badly chosen.
void write_first(const fs::path& folder, const std::function<void()>& write) {
  try {
    write();
  } catch (const io::StorageError& error) {
    // A file system turns read-only after errors.
    if (!error.is_permanent() || (error.code() == EROFS && io::path_exists(folder / run_name))) throw;
    throw InputError(
        fmt::format("--out {} is not a writable folder ({}). Choose another", folder.string(), error.cause()));
  }
}

std::string move_out_of_the_way(const fs::path& path, const fs::path& wanted) {
  const fs::path place = io::unused_path(wanted);
  io::rename_path(path, place);
  return fmt::format("{} was not from this run, and is now called {}", path.string(), place.filename().string());
}

}  // namespace

RunFolder::RunFolder(RunRequest request)
    : request_(std::move(request)), checkpoints_(request_.path), room_(request_.path) {
  if (is_finished()) return;  // It is left untouched, so its folder may well be read-only.
  write_first(request_.path, [this] {
    io::create_folders(request_.path);
    lock_.emplace(request_.path, FolderLock::Timing());
  });
  state_ = inspect();
}

bool RunFolder::is_finished() const {
  if (io::link_status_of(path_of(summary_name)).type == io::FileType::none) return false;
  const SettingsChange change(read_run_file(path_of(summary_name)).settings, request_.settings);
  if (change.is_none()) return true;
  const bool has_relapsed = io::path_exists(path_of(run_name)) && read_run_file(path_of(run_name)).healthy_until;
  if (has_relapsed && change.changes(rate_setting) && change.obstacles(request_.leeway).only_calms()) return false;
  const std::string remedy =
      !change.changes("--global-batch")
          ? "Choose another --out"
          : fmt::format("Choose another --out, or pass --global-batch {}", change.earlier("--global-batch"));
  if (!change.lengthens()) change.refuse(request_.path, remedy);
  if (const SettingsChange rest = change.obstacles(request_.leeway); !rest.is_none())
    rest.refuse(request_.path, remedy);
  if (checkpoints_.steps().empty())
    change.refuse(request_.path, "It has no checkpoint to go on from. Choose another --out");
  return false;
}

/// Returns run.json, unless there is none or it led to nothing.
std::optional<RunFile> RunFolder::check_results(bool has_checkpoints) const {
  std::optional<RunFile> run;
  for (const char* name : {summary_name, run_name}) {
    if (io::link_status_of(path_of(name)).type != io::FileType::none) run = read_run_file(path_of(name));
  }
  bool has_results = has_checkpoints;
  for (const auto& [name, type] : io::list_folder(request_.path)) {
    const bool is_log = io::is_among(name, {metrics_name, ranges_name, accounts_name});
    if (!is_log && !io::is_among(name, {weights_name, classes_name})) continue;
    // Whoever writes a log looks at its file, on a thread that no run waits for.
    if ((is_log && run && has_checkpoints) || !holds_something(path_of(name))) continue;
    if (!run || (!is_log && !is_own_result(path_of(name)))) refuse_to_overwrite(path_of(name));
    has_results = true;
  }
  return has_results ? run : std::nullopt;
}

RunFolder::State RunFolder::inspect() {
  if (is_finished()) return State::finished;
  const std::int64_t stored = std::ssize(checkpoints_.steps());
  request_.leeway.mends_images = io::path_exists(path_of(corrupt_image_name));
  const std::optional<RunFile> run = check_results(stored > 0);
  if (run) diverged_after_ = run->healthy_until;
  // Where nothing says how many were to stay, those that did stay say it.
  keep_ = request_.keep_checkpoints.value_or(
      std::max(CheckpointConfig::fewest_kept, run && run->keep_checkpoints ? *run->keep_checkpoints : stored));
  if (stored > 0) {
    start_ = find_starting_point(checkpoints_, request_, diverged_after_);
    if (start_.healthy_until) diverged_after_ = start_.healthy_until;
  }
  if (run) {
    const SettingsChange change(run->settings, request_.settings);
    const SettingsChange rest = change.obstacles(request_.leeway);
    const bool fits =
        stored > 0 ? change.is_within_one_run() : rest.is_none() || (diverged_after_ && rest.only_calms());
    if (!fits) rest.refuse(request_.path, "Choose another --out");
  }
  if (start_.search.intact) {
    Manifest& manifest = start_.search.intact->manifest;
    // The end of a finished run has been judged.
    const bool was_finished =
        io::path_exists(path_of(summary_name)) ||
        io::path_exists(path_of(fmt::format("{}{}.json", earlier_summary_prefix, manifest.step())));
    LossHistory& losses = manifest.totals.losses;
    if (start_.healthy_until || (was_finished && !losses.has_relapsed(manifest.step())))
      losses.healthy_until = manifest.step() + 1;
    healthy_until_ = losses.healthy_until;
  }
  return run || stored > 0 ? State::interrupted : State::fresh;
}

Record RunFolder::with_identity(Record record) const {
  record.insert(record.begin(), {{"format_version", results_format_version}, {"ringfuse", std::string(version())}});
  record.emplace_back("settings", request_.settings);
  return record;
}

void RunFolder::write_run_file() {
  Record fields{{RunFile::keep_key, keep_}};
  if (diverged_after_) fields.emplace_back(RunFile::healthy_key, *diverged_after_);
  const std::string text = to_json_page(with_identity(std::move(fields)));
  const fs::path path = path_of(run_name);
  // A job can resume on a disk that is full.
  if (!io::path_exists(path) || io::read_start(path, text.size() + 1) != text) write_making_room(path, text);
  room_.resume_logs();
}

void RunFolder::start_training(std::int64_t steps_done) {
  try {
    checkpoints_.sweep();   // First, in case the disk is full.
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is tried again after each checkpoint.
  }
  write_first(request_.path, [this] {
    write_run_file();
    const fs::path summary = path_of(summary_name);
    if (!io::path_exists(summary)) return;
    // Against no settings, all differ.
    const std::int64_t length = std::stoll(SettingsChange(read_run_file(summary).settings, {}).earlier(length_setting));
    io::rename_path(summary, io::unused_path(path_of(fmt::format("{}{}.json", earlier_summary_prefix, length))));
  });
  metrics_ = open_metrics(path_of(metrics_name), steps_done, logs_are_paused());
}

void RunFolder::log(const Record& line) {
  lock_->require_recently_held();
  metrics_->append(to_json_line(line));
}

void RunFolder::write_making_room(const fs::path& path, std::string_view text) {
  room_.write(std::ssize(text), {request_.settings, healthy_until_}, [&] { io::write_atomically(path, text); });
}

void RunFolder::prune(std::int64_t healthy_until) const {
  try {
    checkpoints_.prune({request_.settings, healthy_until}, keep_);
    checkpoints_.sweep();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): one too many does no harm.
  }
}

std::string RunFolder::save_checkpoint(const Manifest& manifest, const CheckpointFiles& files) {
  std::int64_t bytes = 0;
  for (const auto& [name, contents] : files) bytes += std::ssize(contents.view);
  const bool was_short_of_room = room_.has_run_short();
  healthy_until_ = manifest.totals.losses.healthy_until;
  lock_->require_held();
  room_.write(bytes, {request_.settings, healthy_until_, /*spares_newest=*/false}, [&] {
    checkpoints_.write(manifest, files, [this] {
      room_.resume_logs();
      metrics_->flush();
      lock_->require_held();
    });
  });
  record_checkpoint(manifest.step());
  prune(healthy_until_);
  try {
    if (std::exchange(diverged_after_, std::nullopt)) write_run_file();
    if (std::exchange(request_.leeway.mends_images, false)) io::remove_file(path_of(corrupt_image_name));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they only let more changes pass.
  }
  if (room_.has_run_short() == was_short_of_room) return {};
  return fmt::format(
      "{} is short of room, so older checkpoints are removed before a new one is written. Free some space",
      request_.path.string());
}

std::string RunFolder::note_divergence(std::int64_t healthy_until) {
  diverged_after_ = healthy_until_ = healthy_until;
  try {
    lock_->require_held();
    write_run_file();
    const std::optional<Manifest> healthy = checkpoints_.newest_manifest(healthy_until);
    return fmt::format(". With a lower --lr and --out {}, the command {}", request_.path.string(),
                       healthy ? fmt::format("goes on from {}, the last healthy checkpoint",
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
      if (holds_something(path) && !is_own_result(path))
        throw InputError(fmt::format("{} is not ringfuse's, and is left alone", path.string()));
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
  if (holds_something(path) && (name == summary_name || !is_own_result(path)))
    warning = move_out_of_the_way(path, path);
  write_making_room(path, text);
  return warning;
}

/// They belong with the latest of the earlier summaries, unless that has its weights.
fs::path RunFolder::name_for_earlier_weights() const {
  std::int64_t step = 0;
  for (const io::FolderEntry& entry : io::list_folder(request_.path)) {
    if (entry.name.starts_with(earlier_summary_prefix) && entry.name.ends_with(".json"))
      step = std::max<std::int64_t>(step, std::strtoll(&entry.name[earlier_summary_prefix.size()], nullptr, 10));
  }
  return step > 0 ? path_of(fmt::format("model-step-{}.safetensors", step)) : path_of(weights_name);
}

std::string RunFolder::save_weights(std::int64_t bytes, const std::function<void(const io::BeforeCommit&)>& write) {
  const fs::path path = path_of(weights_name);
  std::string warning;
  const auto keep_earlier = [&](const fs::path& written) {
    lock_->require_held();
    if (!holds_something(path)) return;
    const bool is_own = is_own_result(path);
    if (is_own && io::have_same_contents(path, written)) return;
    const fs::path name = is_own ? name_for_earlier_weights() : path;
    const std::string said = move_out_of_the_way(path, name);
    if (name == path) warning = said;
  };
  lock_->require_held();
  healthy_until_ = diverged_after_.value_or(CheckpointStore::any_step);
  room_.write(bytes, {request_.settings, healthy_until_, /*spares_newest=*/false}, [&] { write(keep_earlier); });
  prune(healthy_until_);
  return warning;
}

std::string RunFolder::finish(Record summary) {
  if (metrics_) metrics_->finish();
  std::string warning = save(summary_name, to_json_page(with_identity(std::move(summary))));
  room_.resume_logs();
  return warning;
}

void note_corrupt_image(const fs::path& out) {
  io::try_best_effort(out, [path = out / corrupt_image_name] { io::write_file(path, [](io::File& /*empty*/) {}); });
}

std::unique_ptr<RunFolder> open_run_folder(comm::World& world, const RunRequest& request, bool& finished) {
  std::unique_ptr<RunFolder> folder;
  world.run_and_sync_errors([&] {
    const comm::Activity::Scope reading = world.activity().enter_long_phase("the opening of --out");
    if (world.rank() == 0 && !request.path.empty()) folder = std::make_unique<RunFolder>(request);
  });
  world.activity().enter("start-up");
  finished = folder && folder->state() == RunFolder::State::finished;
  world.broadcast(std::as_writable_bytes(std::span(&finished, 1)), 0);
  return folder;
}

}  // namespace ringfuse::launch
