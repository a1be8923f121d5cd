#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ringfuse/launch/checkpoint/settings_change.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {

/// The run that a command wants in its --out folder.
struct RunRequest {
  std::filesystem::path path;
  comm::Settings settings;
  SettingsChange::Allowed allowed{};
  std::optional<std::int64_t> keep_checkpoints{};  ///< --keep-checkpoints; by default the folder's own count.
  bool repeats_finished_run = false;               ///< The command does its work again, instead of keeping the result.
  bool loss_may_rise = false;                      ///< A simulation's samples change, so a rise is no divergence.
  ComputeChecksums checksums = checksums_of_files;
};

/// The checkpoint that a run resumes from, and those that it skips.
struct ResumePoint {
  CheckpointStore::SearchResult search;

  /// Set if the run has diverged, and rolls back to a checkpoint before this step.
  std::optional<std::int64_t> healthy_until{};
  std::vector<std::int64_t> diverged_steps{};  ///< The checkpoints that such a rollback skips.
};

/// The store must have checkpoints. `healthy_until` is from run.json, if a job diverged. It only reads, and throws
/// InputError if all checkpoints are damaged or the run cannot resume with these settings.
ResumePoint find_resume_point(const CheckpointStore& store, const RunRequest& request,
                              std::optional<std::int64_t> healthy_until);

}  // namespace ringfuse::launch
