#include <algorithm>
#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/core/stopwatch.hpp>
#include <ringfuse/launch/output/folder_lock.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/terminal.hpp>
#include <ringfuse/launch/tools/report/report.hpp>
#include <ringfuse/launch/tools/scale.hpp>
#include <ringfuse/launch/tools/study/plan.hpp>
#include <ringfuse/launch/tools/study/point_log.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>
#include <ringfuse/launch/tools/study/results.hpp>
#include <ringfuse/launch/tools/study/sample_counts.hpp>
#include <ringfuse/launch/tools/study/slurm.hpp>

namespace ringfuse::launch {
namespace {

bool holds_anything(const std::filesystem::path& path) {
  const io::FileStatus status = io::link_status_of(path);
  if (status.type == io::FileType::none) return false;
  if (io::status_of(path).type == io::FileType::folder) return !io::list_folder(path).empty();
  return status.size > 0;
}

Study open_study(const std::filesystem::path& folder) {
  if (io::path_exists(folder / study_results_name)) return read_study(folder);
  for (const char* name : {study_results_name, "results.csv", "report.html", "runs", "plots", "run.json"}) {
    if (!holds_anything(folder / name)) continue;
    throw InputError(fmt::format("{} is not from a study, and will not be overwritten. Choose another --out",
                                 (folder / name).string()));
  }
  return {.name = resolved_path(folder / study_results_name).parent_path().filename()};
}

/// Measures the requested points that lack runs, directly or through SLURM, and saves the study after every change.
class StudyRunner {
 public:
  StudyRunner(Study& study, const ScaleRequest& request) : study_(study), request_(request), folder_(request.out) {
    for (Point& point : study.points) {
      if (is_requested(study, point, request) && lacks_runs(point)) pending_.push_back(&point);
    }
  }

  void print_dry_run() const {
    for (const Point* point : pending_) {
      if (request_.uses_slurm) {
        print_line(fmt::format("{}\n{}", shell_line(sbatch_command_of(*point, request_)),
                               batch_script_of(study_, *point, request_)));
        continue;
      }
      for (std::int64_t repeat = std::ssize(point->runs) + 1; repeat <= study_.repeats; ++repeat)
        print_line(shell_line(command_for(*point, repeat)));
    }
    print_line(fmt::format("# {} of {} to measure", pending_.size(), format_count(std::ssize(study_.points), "point")));
  }

  /// The points take turns, so that a machine that slows down over time affects all alike.
  void run_directly() {
    if (std::ranges::any_of(pending_, [](const Point* point) { return !point->job.empty(); }))
      throw InputError(fmt::format("{} has jobs in SLURM's queue. Add --slurm, or choose another --out", request_.out));
    if (!pending_.empty()) find_program(launcher_of(request_)[0]);
    for (Point* point : pending_) point->failure.clear();
    save();
    for (std::int64_t repeat = 1; repeat <= study_.repeats; ++repeat) {
      for (Point* point : pending_) {
        if (point->failure.empty() && std::ssize(point->runs) < repeat) run_once(*point, repeat);
        if (!unfit_command_.empty()) return;
      }
    }
  }

  void submit() {
    save();  // Without results.json, the files in runs/ would not be recognised as a study's.
    poll_jobs();
    for (Point* point : pending_) {
      if (!point->job.empty() || !lacks_runs(*point)) continue;
      record_launcher(study_, request_);
      submit_point(study_, *point, request_);
      point->job.empty() ? print_outcome(*point)
                         : print_line(fmt::format("{}: submitted as job {}", point->key(), point->job));
      save();
    }
  }

  void wait_for_jobs() {
    if (queued_count() > 0)
      print_line(
          fmt::format("waiting for {}. Jobs continue after Ctrl-C; run the same command again to collect their results",
                      format_count(queued_count(), "job")));
    for (const Stopwatch stopwatch; queued_count() > 0;) {
      // Poll less and less often, to spare the SLURM controller.
      std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(stopwatch.seconds() / 10, 0.5, 30.0)));
      poll_jobs();
    }
  }

  std::int64_t queued_count() const {
    return std::ranges::count_if(pending_, [](const Point* point) { return !point->job.empty(); });
  }

  /// Why the command cannot be studied at any size; empty if nothing has shown that.
  std::string unfit_command() const { return study_.any_run() == nullptr ? unfit_command_ : ""; }

  ExitStatus status() const {
    const auto failed = std::ranges::count_if(
        pending_, [](const Point* point) { return !point->failure.empty() && point->job.empty(); });
    return failed == 0                                                ? status_done
           : study_.any_run() == nullptr && bad_input_runs_ == failed ? status_bad_input
                                                                      : status_failure;
  }

 private:
  bool lacks_runs(const Point& point) const { return std::ssize(point.runs) < study_.repeats; }

  void save() const {
    settle_sample_counts(study_);
    io::write_atomically(folder_ / study_results_name, results_as_json(StudyAnalysis(study_)));
  }

  Words command_for(const Point& point, std::int64_t repeat) const {
    return run_command_of(study_, point, request_, absolute(measurement_path(folder_, point, repeat)));
  }

  void note_failure(const Point& point, const RunFailure& failure) {
    if (failure.is_bad_input) ++bad_input_runs_;
    if (failure.takes_no_steps && study_.any_run() == nullptr)
      unfit_command_ = fmt::format("{}. Its output is in {}", failure.reason, next_log_path(folder_, point).string());
  }

  void print_outcome(const Point& point) const {
    if (!point.failure.empty())
      return print_line(io::printable(fmt::format("{}: failed: {}", point.key(), point.failure)));
    print_line(fmt::format("{}: run {} of {}, {} samples/s", point.key(), point.runs.size(), study_.repeats,
                           format_rate(point.runs.back().samples_per_s())));
  }

  /// Null if the log cannot be written.
  std::unique_ptr<io::File> open_log(const Point& point) const {
    try {
      return std::make_unique<io::File>(start_log(folder_, point), O_WRONLY | O_APPEND);
    } catch (const io::StorageError& error) {
      print_warning(error.cause() + ". The run continues without its log");
      return nullptr;
    }
  }

  void run_once(Point& point, std::int64_t repeat) {
    record_launcher(study_, request_);
    const std::unique_ptr<io::File> log = open_log(point);
    const Words command = command_for(point, repeat);
    const auto [status, output] = log ? ProgramOutput{run_program(command, *log), ""} : capture_output(command);
    if (!collect_runs(folder_, point) && point.failure.empty()) {
      const RunFailure failure = explain_failure(study_, log ? read_log(folder_, point) : output, status);
      point.failure = failure.reason;
      note_failure(point, failure);
    }
    save();
    if (unfit_command_.empty()) print_outcome(point);
  }

  void poll_jobs() {
    if (queued_count() == 0) return;
    const auto queued = queued_jobs();
    if (!queued && !std::exchange(has_warned_, true))
      print_warning(
          "squeue failed; retrying. Ctrl-C is safe: the jobs continue, and ringfuse report collects their results");
    for (Point* point : pending_) {
      if (!queued || point->job.empty()) continue;
      const auto job = queued->find(point->job);
      if (job != queued->end() && !never_starts(job->second)) {
        const bool is_new = !io::is_among(job->second, {"None", "Dependency"}) && reported_.insert(*job).second;
        if (is_new)
          print_line(io::printable(fmt::format("{}: job {} is pending ({})", point->key(), job->first, job->second)));
        continue;
      }
      job == queued->end() ? note_failure(*point, collect_job(folder_, study_, *point))
                           : cancel_job(*point, job->second);
      save();
      print_outcome(*point);
    }
  }

  Study& study_;
  const ScaleRequest& request_;
  std::filesystem::path folder_;
  std::vector<Point*> pending_;
  std::set<std::pair<std::string, std::string>> reported_;  ///< The jobs and reasons that were already printed.
  std::int64_t bad_input_runs_ = 0;                         ///< Runs that ended with the status for bad input.
  std::string unfit_command_;
  bool has_warned_ = false;
};

std::unique_ptr<FolderLock> lock_study(const std::filesystem::path& folder) {
  try {
    io::create_folders(folder / "runs");
    return std::make_unique<FolderLock>(folder, FolderLock::Timing());
  } catch (const io::StorageError& error) {
    if (!error.is_permanent()) throw;
    throw InputError(
        fmt::format("--out {} is not a writable folder ({}). Choose another", folder.string(), error.cause()));
  }
}

}  // namespace

ExitStatus scale(const std::vector<std::string>& arguments, const Registry& registry) {
  const ScaleRequest request = parse_scale_request(arguments, registry);
  Study study = open_study(request.out);
  const std::unique_ptr<FolderLock> lock = request.is_dry_run ? nullptr : lock_study(request.out);
  extend_study(study, request);
  StudyRunner runner(study, request);
  if (request.is_dry_run) {
    runner.print_dry_run();
    return status_done;
  }
  require_study_overwritable(study, request.out);
  if (study.threads > 0)
    print_line(fmt::format("on CPUs, every point runs with {} per rank; set --threads to change that",
                           format_count(study.threads, "thread")));
  request.uses_slurm ? runner.submit() : runner.run_directly();
  if (!request.skips_waiting) runner.wait_for_jobs();
  const std::string unfit = runner.unfit_command();
  publish_study(study, request.out, /*prints=*/unfit.empty());
  if (!unfit.empty()) throw InputError(unfit);
  if (!study.sets_batch() && study.any_run() != nullptr && !request.scalings.empty() &&
      request.scalings != study.scalings) {
    print_warning(fmt::format(
        "the command's own batches give {} scaling. For --scaling {}, write {{batch_size}} where it takes its batch",
        study.scalings[0], request.scalings[0]));
  }
  const ExitStatus status = runner.status();
  if (status != status_done) {
    print_error(
        fmt::format("not every point could be measured; the reasons are above, and the logs are in {}. Run the same "
                    "command again to retry the failed points",
                    (std::filesystem::path(request.out) / "runs").string()));
  }
  return status;
}

}  // namespace ringfuse::launch
