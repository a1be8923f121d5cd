#pragma once

#include <map>
#include <optional>
#include <string>

#include <ringfuse/launch/tools/study/request.hpp>
#include <ringfuse/launch/tools/study/run_failure.hpp>

// Submits a point's missing runs as one SLURM job, and collects the results.

namespace ringfuse::launch {

std::string batch_script_of(const Study& study, const Point& point, const ScaleRequest& request);
Words sbatch_command_of(const Point& point, const ScaleRequest& request);

/// Sets the point's job, or else its failure.
void submit_point(const Study& study, Point& point, const ScaleRequest& request);

/// This user's pending and running jobs: the id and squeue's reason. Nothing if squeue fails.
std::optional<std::map<std::string, std::string>> queued_jobs();

/// Whether squeue's reason is a site limit that the job can never meet. SLURM keeps such a job pending, and it would
/// block the study's other jobs.
bool never_starts(const std::string& reason);
void cancel_job(Point& point, const std::string& reason);

/// Calls `collect_job` for each of the study's jobs that has ended, if squeue works on this machine.
void collect_ended_jobs(Study& study, const std::filesystem::path& folder);

/// For a job that has left the queue: collects its runs, and records why any are missing.
RunFailure collect_job(const std::filesystem::path& folder, const Study& study, Point& point);

}  // namespace ringfuse::launch
