#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// The files that `run` itself touches. Only a bad --summary is an error, and only at the start.

namespace ringfuse::launch::supervisor {

/// Adds a line to the record of cluster/job.sh, which decides by it whether to requeue. Elsewhere it does nothing.
void append_to_batch_record(std::string_view line);

/// Throws InputError if the file cannot be written, or exists and is not a summary.
void check_summary_path(const std::string& path);

/// Does nothing for an empty path. A failure is reported.
void write_summary(const std::string& path, const std::string& json);

/// Removes hvd.elastic's commits from their folder, and the folder if that is all it has.
void remove_commits(const std::filesystem::path& folder);

}  // namespace ringfuse::launch::supervisor
