#pragma once

#include <filesystem>

#include <ringfuse/launch/tools/study/request.hpp>

// From a request to the commands of its runs.

namespace ringfuse::launch {

/// Adds the request's points to a study, which may be empty. Throws InputError if that has runs of another job.
void extend_study(Study& study, const ScaleRequest& request);

/// Whether this request asks for the point, and not only an earlier one.
bool is_asked_for(const Study& study, const Point& point, const ScaleRequest& request);

/// Call before starting a run.
void note_launcher(Study& study, const ScaleRequest& request);

/// All of one run's command but the path of its measurement, which goes last.
Words run_command_of(const Study& study, const Point& point, const ScaleRequest& request);

}  // namespace ringfuse::launch
