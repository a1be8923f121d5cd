#include <algorithm>
#include <sstream>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/fingerprint.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/shape.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/tools/study/plan.hpp>
#include <ringfuse/launch/tools/study/point_log.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>
#include <ringfuse/launch/tools/study/results.hpp>
#include <ringfuse/launch/tools/study/run_failure.hpp>
#include <ringfuse/launch/tools/study/sample_counts.hpp>
#include <ringfuse/launch/tools/study/slurm.hpp>

namespace ringfuse::launch {
namespace {

constexpr std::string_view run_start_line = "ringfuse scale: a run starts";

std::filesystem::path script_path(const ScaleRequest& request, const Point& point) {
  return std::filesystem::absolute(request.out) / "runs" / (point.key() + ".sbatch");
}

bool is_own_script(std::string_view start) {
  return start.starts_with("#!/bin/sh\n#SBATCH --job-name=ringfuse-scale-");
}

}  // namespace

std::string batch_script_of(const Study& study, const Point& point, const ScaleRequest& request) {
  // No user-supplied text goes into a directive or a comment, where shell quoting does not apply.
  const std::string folder = resolved_path(request.out);
  Words directives{
      fmt::format("job-name=ringfuse-scale-{:.8}", io::Fingerprint().add(std::as_bytes(std::span(folder))).text()),
      fmt::format("ntasks={}", point.ranks), "output=" + next_log_path(request.out, point).filename().string(),
      "open-mode=append", "time=15"};
  const std::int64_t per_node = std::min(study.ranks_per_node, point.ranks);
  if (per_node > 0)
    directives.push_back(fmt::format("nodes={} --ntasks-per-node={}", divide_up(point.ranks, per_node), per_node));
  if (request.gpus_per_node > 0)
    directives.push_back(fmt::format("gpus-per-node={}", std::min(request.gpus_per_node, per_node)));
  if (!request.runs_side_by_side) directives.emplace_back("dependency=singleton");

  std::string script = "#!/bin/sh\n";
  for (const std::string& directive : directives) script += fmt::format("#SBATCH --{}\n", directive);
  script +=
      fmt::format(R"(set -e
cd {}
export SRUN_CPUS_PER_TASK="${{SLURM_CPUS_PER_TASK:-1}}" SLURM_EXPORT_ENV=ALL
{}measure() {{
  result=$1 status=0
  shift
  echo "{}"
  test -e "$result" || "$@" || status=$?
  test -e "$result" || {{ echo "{}$status"; exit 1; }}
}}
)",
                  shell_line({std::filesystem::current_path()}),
                  study.command.empty() ? "" : "export OMP_NUM_THREADS=\"${OMP_NUM_THREADS:-$SRUN_CPUS_PER_TASK}\"\n",
                  run_start_line, run_status_line);
  for (std::int64_t repeat = std::ssize(point.runs) + 1; repeat <= study.repeats; ++repeat) {
    const std::filesystem::path out = measurement_path(folder, point, repeat);
    script +=
        fmt::format("{} {}\n", shell_line({"measure", out}), shell_line(run_command_of(study, point, request, out)));
  }
  return script;
}

Words sbatch_command_of(const Point& point, const ScaleRequest& request) {
  Words words{"sbatch", "--parsable", "--chdir=" + script_path(request, point).parent_path().string()};
  words.insert(words.end(), request.sbatch.begin(), request.sbatch.end());
  words.push_back(script_path(request, point));
  return words;
}

void submit_point(const Study& study, Point& point, const ScaleRequest& request) {
  require_overwritable(script_path(request, point), is_own_script);
  io::write_atomically(script_path(request, point), batch_script_of(study, point, request));
  start_log(request.out, point);
  const ProgramOutput result = capture_output(sbatch_command_of(point, request));
  // A site's filter may print lines of its own, and a federation adds ";cluster".
  for (const std::string& line : io::split(result.text, '\n')) {
    const std::string id = line.substr(0, line.find(';'));
    if (result.status == 0 && !id.empty() && id.find_first_not_of("0123456789") == std::string::npos) point.job = id;
  }
  if (point.job.empty())
    point.failure = fmt::format("sbatch did not accept the job: {}", find_failure_reason(result.text));
}

std::optional<std::map<std::string, std::string>> queued_jobs() {
  const ProgramOutput result =
      capture_output({"squeue", "--noheader", "--all", fmt::format("--user={}", getuid()), "--format=%A %r"});
  if (result.status != 0) return std::nullopt;
  std::map<std::string, std::string> jobs;
  std::istringstream lines(result.text);
  for (std::string id, reason; lines >> id && std::getline(lines, reason);) jobs[id] = io::trimmed(reason);
  return jobs;
}

bool never_starts(const std::string& reason) {
  return reason.find("PerJob") != std::string::npos || reason.starts_with("QOSMin") ||
         io::is_among(
             reason, {"PartitionNodeLimit", "PartitionTimeLimit", "PartitionConfig", "BadConstraints", "InvalidAccount",
                      "InvalidQOS", "AccountNotAllowed", "QOSNotAllowed", "DependencyNeverSatisfied"});
}

void cancel_job(Point& point, const std::string& reason) {
  const std::string job = std::exchange(point.job, "");
  const bool is_cancelled = capture_output({"scancel", "--", job}).status == 0;
  point.failure = fmt::format(
      "SLURM will not start job {} ({}), {}. Request less with --nodes or --sbatch, or choose another --partition", job,
      reason, is_cancelled ? "so it was cancelled" : "and scancel failed");
}

void collect_ended_jobs(Study& study, const std::filesystem::path& folder) {
  if (std::ranges::all_of(study.points, [](const Point& point) { return point.job.empty(); })) return;
  try {
    const auto queued = queued_jobs();
    for (Point& point : study.points) {
      if (queued && !point.job.empty() && !queued->contains(point.job)) collect_job(folder, study, point);
    }
    settle_sample_counts(study);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): without squeue, the jobs stay queued.
  }
}

RunFailure collect_job(const std::filesystem::path& folder, const Study& study, Point& point) {
  point.failure.clear();
  collect_runs(folder, point);
  const std::string job = std::exchange(point.job, "");
  if (std::ssize(point.runs) >= study.repeats || !point.failure.empty()) return {};
  std::string log = read_log(folder, point);
  // What the earlier runs printed as they were ended would pass for errors.
  if (const std::size_t start = log.rfind(run_start_line); start != std::string::npos) log.erase(0, start);
  if (const std::optional<int> status = find_run_status(log)) {
    RunFailure failure = explain_failure(study, log, *status);
    point.failure = fmt::format("{} (job {})", failure.reason, job);
    return failure;
  }
  if (log.find("DUE TO TIME LIMIT") != std::string::npos) {
    point.failure = fmt::format("job {} reached its time limit. Raise it, as in --sbatch --time=60", job);
  } else if (log.find("error") != std::string::npos) {
    point.failure = fmt::format("{} (job {})", find_failure_reason(log), job);
  } else if (point.runs.empty()) {
    point.failure =
        fmt::format("job {} ended without a result{}", job,
                    log.empty() ? " or a log; it may have been cancelled" : ": " + find_failure_reason(log));
  }
  return {};
}

}  // namespace ringfuse::launch
