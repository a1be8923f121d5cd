#pragma once

#include <filesystem>
#include <string>

#include <ringfuse/launch/tools/study/study.hpp>

// A point's log is runs/KEY.log, and starts with a line that marks it as ringfuse's. If a user's file has that name,
// the log is KEY.2.log, and so on.

namespace ringfuse::launch {

/// The log of the point's next run.
std::filesystem::path next_log_path(const std::filesystem::path& folder, const Point& point);

/// Replaces the log by the marker line, for a job to append to, and returns its path.
std::filesystem::path start_log(const std::filesystem::path& folder, const Point& point);

/// The start of what the latest run printed.
std::string read_log(const std::filesystem::path& folder, const Point& point);

}  // namespace ringfuse::launch
