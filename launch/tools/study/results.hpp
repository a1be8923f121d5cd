#pragma once

#include <filesystem>
#include <string>

#include <ringfuse/launch/tools/study/findings.hpp>

// A study's folder. results.json holds all of it; runs/ has each run's log, and its measurement as the job left it.

namespace ringfuse::launch {

inline constexpr std::int64_t study_format_version = 1;
inline constexpr const char* study_results_name = "results.json";

/// Repeats count from 1.
std::filesystem::path measurement_path(const std::filesystem::path& folder, const Point& point, std::int64_t repeat);

/// From a folder, or its results.json alone. Throws InputError if that is no study, and StorageError if it cannot tell.
Study read_study(const std::filesystem::path& path);

/// Takes in the runs that have ended since. Returns whether there were any.
bool collect_runs(const std::filesystem::path& folder, Point& point);

std::string results_as_json(const Findings& findings);
std::string results_as_csv(const Findings& findings);

/// Whether a file that starts so has the columns of that, and no others.
bool is_own_csv(std::string_view start);

/// In quotes where needed. What a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_text(std::string text);

}  // namespace ringfuse::launch
