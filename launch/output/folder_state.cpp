#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/config/checkpoint_config.hpp>
#include <ringfuse/launch/output/folder_state.hpp>
#include <ringfuse/launch/output/json_record.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/result_files.hpp>

namespace ringfuse::launch {
namespace {

namespace fs = std::filesystem;

/// Throws if a user's file has the name of a result. Returns run.json, or else summary.json; or nothing if the run
/// that wrote it left no results.
std::optional<RunFile> read_earlier_run(const fs::path& out, bool has_checkpoints) {
  std::optional<RunFile> run;
  for (const char* name : {summary_name, run_name}) {
    if (io::link_status_of(out / name).type != io::FileType::none) run = read_run_file(out / name);
  }
  bool has_results = has_checkpoints;
  for (const auto& [name, type] : io::list_folder(out)) {
    // A user's file in place of one of these does not stop a run that has begun.
    const bool is_optional = io::is_among(
        name, {metrics_name, validation_name, ranges_name, breakdown_name, evaluation_name, best_weights_name});
    if (io::is_among(name, {predictions_name, field_predictions_name}) && run) has_results = true;
    if (name == weights_index_name && has_contents(out / name)) {
      if (!run) throw_not_overwritten(out / name, "is not from this run");
      has_results = has_results || is_own_result(out / name);
    }
    if (!is_optional && !io::is_among(name, {weights_name, classes_name})) continue;
    // A log is checked by the thread that writes it, so that a hung log cannot keep a run from resuming.
    if ((is_optional && run && has_checkpoints) || !has_contents(out / name)) continue;
    if (!run || (!is_optional && !is_own_result(out / name))) throw_not_overwritten(out / name, "is not from this run");
    has_results = true;
  }
  return has_results ? run : std::nullopt;
}

/// Counts the checkpoint to resume from as healthy if the run rolls back to it, or finished there without regressing.
void update_health(const fs::path& out, Manifest& manifest, bool is_rollback) {
  const bool was_finished =
      io::path_exists(out / summary_name) || io::path_exists(out / earlier_summary_name(manifest.step()));
  LossHistory& losses = manifest.totals.losses;
  if (is_rollback || (was_finished && !losses.has_regressed(manifest.step())))
    losses.healthy_until = manifest.step() + 1;
}

}  // namespace

bool is_run_finished(const RunRequest& request) {
  const fs::path& out = request.path;
  if (io::link_status_of(out / summary_name).type == io::FileType::none) return false;
  const RunFile summary = read_run_file(out / summary_name);
  const SettingsChange change(summary.settings, request.settings);
  if (change.is_empty()) return true;
  const SettingsChange refused = change.without_allowed(request.allowed);
  const bool is_only_more_patient = change.raises_patience() && refused.is_empty() && !change.extends_run() &&
                                    !change.changes(batch_norm_ranks_setting);
  if (is_only_more_patient && !summary.stopped_early) return true;
  const bool has_diverged = io::path_exists(out / run_name) && read_run_file(out / run_name).healthy_until;
  if (has_diverged && change.changes(learning_rate_setting) && refused.is_divergence_remedy()) return false;
  const std::string remedy =
      !change.changes("--global-batch") || change.changes("command") || change.changes("--init")
          ? "Choose another --out"
          : fmt::format("Choose another --out, or pass --global-batch {}", change.stored_value("--global-batch"));
  if (!change.extends_run() && !(summary.stopped_early && change.raises_patience())) change.throw_mismatch(out, remedy);
  if (!refused.is_empty()) refused.throw_mismatch(out, remedy);
  if (CheckpointStore(out).steps().empty())
    change.throw_mismatch(out, "That run has no checkpoint to resume from. Choose another --out");
  return false;
}

FolderState inspect_folder(RunRequest request) {
  FolderState state;
  if (is_run_finished(request)) return state;
  const fs::path& out = request.path;
  const CheckpointStore checkpoints(out, request.checksums);
  const std::int64_t stored = std::ssize(checkpoints.steps());
  request.allowed.may_fix_images = state.has_corrupt_image_marker = io::path_exists(out / corrupt_image_name);
  const std::optional<RunFile> run = read_earlier_run(out, stored > 0);
  if (run) state.diverged_after = run->healthy_until;
  // If neither the flag nor run.json gives a count, keep as many as there are.
  state.keep_checkpoints = request.keep_checkpoints.value_or(
      std::max(CheckpointConfig::fewest_kept, run && run->keep_checkpoints ? *run->keep_checkpoints : stored));
  ResumePoint& point = state.resume_point;
  if (stored > 0) {
    point = find_resume_point(checkpoints, request, state.diverged_after);
    if (point.healthy_until) state.diverged_after = point.healthy_until;
  }
  if (run) {
    const SettingsChange change(run->settings, request.settings);
    const SettingsChange refused = change.without_allowed(request.allowed);
    const bool fits = stored > 0 ? change.is_within_one_run()
                                 : refused.is_empty() || (state.diverged_after && refused.is_divergence_remedy());
    if (!fits) refused.throw_mismatch(out, "Choose another --out");
  }
  if (std::optional<Checkpoint>& checkpoint = point.search.intact) {
    update_health(out, checkpoint->manifest, /*is_rollback=*/point.healthy_until.has_value());
    state.healthy_until = checkpoint->manifest.totals.losses.healthy_until;
  }
  state.run = run || stored > 0 ? RunState::interrupted : RunState::fresh;
  return state;
}

}  // namespace ringfuse::launch
