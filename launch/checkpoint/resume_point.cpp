#include <fmt/format.h>

#include <ringfuse/launch/checkpoint/resume_point.hpp>
#include <ringfuse/launch/checkpoint/settings_change.hpp>

namespace ringfuse::launch {
namespace {

[[noreturn]] void throw_all_damaged(const CheckpointStore& store, const CheckpointStore::SearchResult& search) {
  std::string list;
  for (const auto& [path, reason] : search.damaged)
    list += fmt::format("{}{}: {}", list.empty() ? "" : "; ", path.filename().string(), reason);
  throw InputError(fmt::format(
      "every checkpoint in {0} is damaged ({1}). Restore one from a backup; or, to start again, move {0} away",
      store.folder().string(), list));
}

std::string remedy_for(const CheckpointStore& store, std::optional<std::int64_t> healthy_until) {
  const std::optional<Manifest> healthy = store.newest_manifest(healthy_until.value_or(CheckpointStore::any_step));
  std::string remedy =
      healthy_until ? "That run has diverged. Choose another --out, or resume it with its settings and a lower --lr"
                    : "Choose another --out, or resume that run with its settings";
  if (!healthy) return remedy;
  return fmt::format("{}. --init {} starts from its {}weights", remedy,
                     (store.path_of(healthy->step()) / (healthy->is_sharded ? "" : "model.safetensors")).string(),
                     healthy_until ? "last healthy " : "");
}

}  // namespace

ResumePoint find_resume_point(const CheckpointStore& store, const RunRequest& request,
                              std::optional<std::int64_t> healthy_until) {
  CheckpointStore::SearchResult search = store.find_newest();
  if (!search.intact) throw_all_damaged(store, search);
  const SettingsChange refused =
      SettingsChange(search.intact->manifest.settings, request.settings).without_allowed(request.allowed);
  if (refused.is_empty()) return {std::move(search)};

  // run.json records no divergence if the user stopped the job first, so the losses are checked too.
  const RunTotals totals = search.intact->manifest.totals;
  const bool has_regressed = !request.loss_may_rise && totals.losses.has_regressed(search.intact->manifest.step());
  if (!healthy_until && (has_regressed || totals.bad_losses_in_a_row >= 2)) healthy_until = totals.losses.healthy_until;
  if (!healthy_until || !refused.is_divergence_remedy())
    refused.throw_mismatch(request.path, remedy_for(store, healthy_until));

  search = {};
  ResumePoint point{store.find_newest(*healthy_until), healthy_until};
  if (!point.search.intact && !point.search.damaged.empty()) {
    throw InputError(
        fmt::format("{} is damaged ({}), and the later ones have diverged. Restore it, or choose another --out",
                    point.search.damaged[0].path.string(), point.search.damaged[0].reason));
  }
  if (point.search.intact) {
    const SettingsChange change(point.search.intact->manifest.settings, request.settings);
    if (!change.is_within_one_run()) change.throw_mismatch(point.search.intact->path, "Move that checkpoint away");
  }
  for (const std::int64_t step : store.steps()) {
    if (step >= *healthy_until) point.diverged_steps.push_back(step);
  }
  return point;
}

}  // namespace ringfuse::launch
