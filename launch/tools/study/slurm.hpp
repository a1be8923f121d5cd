#pragma once

#include <map>
#include <optional>
#include <string>

#include <ringfuse/launch/tools/study/request.hpp>

// A point's missing runs as one batch job.

namespace ringfuse::launch {

std::string batch_script_of(const Study& study, const Point& point, const ScaleRequest& request);
Words sbatch_command_of(const Point& point, const ScaleRequest& request);

/// Sets the point's job, or else its failure.
void submit_point(const Study& study, Point& point, const ScaleRequest& request);

/// This user's jobs that wait or run, by id, each with why it waits; nothing if SLURM does not answer.
std::optional<std::map<std::string, std::string>> live_jobs();

/// SLURM queues a job that no limit of the site would ever let start, and it would hold the study's others up.
bool never_starts(const std::string& reason);
void withdraw_job(Point& point, const std::string& reason);

/// The next for all of a study's, if SLURM can be asked from here.
void close_ended_jobs(Study& study, const std::filesystem::path& folder);

/// For a job that has left the queue: takes in its runs, and notes why any are missing.
void close_job(const std::filesystem::path& folder, Point& point, std::int64_t repeats);

}  // namespace ringfuse::launch
