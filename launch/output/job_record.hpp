#pragma once

#include <cstdint>

// Tells cluster/job.sh whether the job makes progress, by appending to the file that RINGFUSE_JOB_RECORD names.
// Without such a file these do nothing. They never throw, and wait two seconds at most for storage that hangs.

namespace ringfuse::launch {

/// Tells the script that this program reports its checkpoints, so that status 75 alone does not count as progress.
void record_training_start() noexcept;

/// Reports that a checkpoint of this step is in place. Any thread may call it.
void record_checkpoint(std::int64_t step) noexcept;

}  // namespace ringfuse::launch
