#pragma once

#include <cstdint>
#include <string_view>

// What a rank tells `ringfuse run`, as lines of a word and a number, through the pipe that RINGFUSE_JOB_RECORD names:
//   resumable 1    this program reports its checkpoints, and resumes from them on any number of ranks
//   training 1     it has started up, and is about to take its first step
//   step N         a checkpoint of step N is in place
//   stopping 1     it has saved, and exits with status 75, which a wrapper script may hide
//   retry 0        a restart would not mend an error from here on, such as a divergence; retry 1 undoes that
//   stall RANK     the watchdog ends the job, and blames that rank; -1 for none
//   abort STATUS   the rank ends the job

namespace ringfuse::comm {

inline constexpr const char* job_record_variable = "RINGFUSE_JOB_RECORD";

// What `ringfuse run` tells the ranks.
inline constexpr const char* run_id_variable = "RINGFUSE_RUN_ID";
inline constexpr const char* restart_count_variable = "RINGFUSE_RESTART_COUNT";
inline constexpr const char* first_ranks_variable = "RINGFUSE_FIRST_RANKS";  ///< The first start's number of ranks.
inline constexpr const char* run_summary_variable = "RINGFUSE_RUN_SUMMARY";  ///< The JSON of --summary so far.

/// Returns false outside `ringfuse run`. It never blocks, and any thread may call it.
bool record_event(std::string_view event, std::int64_t number) noexcept;

}  // namespace ringfuse::comm
