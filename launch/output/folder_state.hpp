#pragma once

#include <cstdint>
#include <optional>

#include <ringfuse/launch/checkpoint/resume_point.hpp>

// Decides what --out holds for a command: nothing, its run unfinished or finished, or another run. This only reads.
// A run is identified by its settings. Both functions throw InputError for a run that cannot resume with the command's.

namespace ringfuse::launch {

/// A finished run that the command extends, or rolls back after a divergence, counts as interrupted.
enum class RunState : std::uint8_t { fresh, interrupted, finished };

struct FolderState {
  RunState run = RunState::finished;
  ResumePoint resume_point{};
  std::int64_t keep_checkpoints = 0;
  std::optional<std::int64_t> diverged_after{};  ///< The last healthy step, from a divergence to the next checkpoint.
  std::int64_t healthy_until = 0;                ///< LossHistory's value in the latest checkpoint.
  bool has_corrupt_image_marker = false;
};

/// Whether summary.json shows that the command has nothing left to do. It needs no lock, and the folder need not exist.
bool is_run_finished(const RunRequest& request);

/// Call it with the folder locked. It reads the checkpoint to resume from, and also throws InputError if all
/// checkpoints are damaged or a user's file has the name of a result.
FolderState inspect_folder(RunRequest request);

}  // namespace ringfuse::launch
