#pragma once

#include <filesystem>
#include <string>

#include <ringfuse/launch/tools/study/study.hpp>

// A point's log is runs/KEY.log, and starts with a line that shows it to be ours. If another file has that name, it is
// KEY.2.log, and so on.

namespace ringfuse::launch {

/// Where the point's next try writes.
std::filesystem::path next_log_path(const std::filesystem::path& folder, const Point& point);

/// Leaves only that line there, for a job to append to, and returns the path.
std::filesystem::path start_log(const std::filesystem::path& folder, const Point& point);

/// The start of what the latest try printed.
std::string read_log(const std::filesystem::path& folder, const Point& point);

}  // namespace ringfuse::launch
