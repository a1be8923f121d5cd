#pragma once

#include <cstdint>

// Tells cluster/job.sh whether a start of the job got anywhere, through the file that RINGFUSE_JOB_RECORD names.
// Without such a file these do nothing. They never throw, and wait two seconds at most for storage that hangs.

namespace ringfuse::launch {

/// From now on the script does not take status 75 for a sign of progress, and waits for record_checkpoint.
void record_training_start() noexcept;

/// A checkpoint of this step is now in place. Any thread may call it.
void record_checkpoint(std::int64_t step) noexcept;

}  // namespace ringfuse::launch
