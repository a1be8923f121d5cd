#pragma once

#include <optional>
#include <set>
#include <string>

#include <ringfuse/launch/study/request.hpp>

// A point's missing runs as one batch job.

namespace ringfuse::launch {

std::string batch_script_of(const Study& study, const Point& point, const ScaleRequest& request);
Words sbatch_command_of(const Point& point, const ScaleRequest& request);

/// Sets the point's job, or else its failure.
void submit_point(const Study& study, Point& point, const ScaleRequest& request);

/// The ids of this user's jobs that wait or run; nothing if SLURM does not answer.
std::optional<std::set<std::string>> live_jobs();

/// For a job that has left the queue: takes in its runs, and notes why any are missing.
void close_job(const std::filesystem::path& folder, Point& point, std::int64_t repeats);

}  // namespace ringfuse::launch
