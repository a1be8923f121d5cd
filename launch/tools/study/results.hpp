#pragma once

#include <filesystem>
#include <string>

#include <ringfuse/launch/tools/study/analysis.hpp>

// A study's folder. results.json holds the whole study; runs/ has the logs, and each run's raw measurement.

namespace ringfuse::launch {

inline constexpr std::int64_t study_format_version = 2;
inline constexpr const char* study_results_name = "results.json";

/// Repeats count from 1.
std::filesystem::path measurement_path(const std::filesystem::path& folder, const Point& point, std::int64_t repeat);

/// Reads a folder, or a results.json alone. Throws InputError if that is not a study, and StorageError if it cannot
/// be read.
Study read_study(const std::filesystem::path& path);

/// Adds the measurements in runs/ that the point does not have yet. Returns whether there were any.
bool collect_runs(const std::filesystem::path& folder, Point& point);

std::string results_as_json(const StudyAnalysis& analysis);
std::string results_as_csv(const StudyAnalysis& analysis);

/// Whether a file with this start has the columns of results.csv, and no others.
bool is_own_csv(std::string_view start);

}  // namespace ringfuse::launch
