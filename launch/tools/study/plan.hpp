#pragma once

#include <filesystem>

#include <ringfuse/launch/tools/study/request.hpp>

// Turns a request into the points of a study, and the command line of each run.

namespace ringfuse::launch {

/// Adds the request's points to a study, which may be empty. Throws InputError if the study has runs of a different
/// training job.
void extend_study(Study& study, const ScaleRequest& request);

/// Whether this request asks for the point, and not only an earlier one.
bool is_requested(const Study& study, const Point& point, const ScaleRequest& request);

/// Adds the request's launcher to the study's list. Call it before starting a run.
void record_launcher(Study& study, const ScaleRequest& request);

/// The command line of one run, which writes its measurement to `out`.
Words run_command_of(const Study& study, const Point& point, const ScaleRequest& request,
                     const std::filesystem::path& out);

Words launcher_of(const ScaleRequest& request);

}  // namespace ringfuse::launch
