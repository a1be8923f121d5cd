#pragma once

#include <filesystem>

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {

/// `ringfuse report`, which needs no MPI.
ExitStatus report(const std::vector<std::string>& arguments);
std::string report_help();

/// Throws InputError if `publish_study` would overwrite a file that ringfuse did not write.
void require_study_overwritable(const Study& study, const std::filesystem::path& folder);

/// Writes results.json, the report and its files. If it `prints`, it shows the table and the summary.
void publish_study(const Study& study, const std::filesystem::path& folder, bool prints = true);

}  // namespace ringfuse::launch
