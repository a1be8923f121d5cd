#include <algorithm>

#include <fmt/format.h>

#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/file.hpp>
#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/launch/cli/setters.hpp>
#include <ringfuse/launch/output/own_file.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/report.hpp>
#include <ringfuse/launch/tools/study/report_flags.hpp>
#include <ringfuse/launch/tools/study/results.hpp>
#include <ringfuse/launch/tools/study/slurm.hpp>

namespace ringfuse::launch {
namespace {

struct ReportRequest {
  std::vector<std::filesystem::path> sources;
  std::string out;
  std::vector<NetworkSpec> networks;
  ReportSettings settings;
  bool has_study_flags = false;
};

CommandLine report_command_line(ReportRequest& request) {
  return {"ringfuse report",
          {{"Output",
            {{"out", "DIR",
              "the folder for the report (default: the study's or run's own, ./comparison for two studies, or "
              "NAME-report beside a timeline)",
              setters::path(request.out)}}},
           report_flags(request.settings),
           prediction_flags(request.networks)}};
}

ReportRequest parse_report_request(const std::vector<std::string>& arguments) {
  ReportRequest request;
  std::vector<std::string> flags;
  for (const std::string& word : arguments) {
    // Every flag of `report` takes a value.
    const bool is_value =
        !flags.empty() && flags.back().starts_with("--") && flags.back().find('=') == std::string::npos;
    if (is_value || word.starts_with('-')) {
      flags.push_back(word);
    } else {
      request.sources.emplace_back(parse_path(word));
    }
  }
  report_command_line(request).parse(flags);
  request.has_study_flags = std::ranges::any_of(
      flags, [](const std::string& word) { return word.starts_with("--") && !word.starts_with("--out"); });
  if (request.sources.empty() || request.sources.size() > 2)
    throw InputError(
        "report needs the folder of a study or of a training run, a timeline, or the folders of two studies. See "
        "ringfuse report "
        "--help");
  return request;
}

bool is_study(const std::filesystem::path& path) {
  return (io::status_of(path).type == io::FileType::regular && !is_timeline(path)) ||
         io::path_exists(path / study_results_name);
}

/// `eval` writes no run.json.
bool holds_run(const std::filesystem::path& folder) {
  return io::path_exists(folder / run_name) || is_own_result(folder / summary_name);
}

bool is_same_folder(const std::filesystem::path& first, const std::filesystem::path& second) {
  const io::FileStatus one = io::status_of(first);
  const io::FileStatus other = io::status_of(second);
  return one.type == io::FileType::folder && one.device == other.device && one.inode == other.inode;
}

void require_no_other_results(const std::filesystem::path& out) {
  if (io::path_exists(out / study_results_name) || holds_run(out))
    throw InputError(fmt::format(
        "{} holds another study or run, whose report will not be overwritten. Choose another --out", out.string()));
}

void require_no_study_flags(const ReportRequest& request) {
  if (request.has_study_flags)
    throw InputError("all flags but --out apply only to a single study. Leave them out, or name one study");
}

void report_timeline(const ReportRequest& request) {
  require_no_study_flags(request);
  std::filesystem::path out = request.out;
  if (out.empty()) out = std::filesystem::path(request.sources[0]).replace_extension().concat("-report");
  require_no_other_results(out);
  publish(timeline_page(request.sources[0]), out);
}

void write_report(const ReportRequest& request) {
  const std::filesystem::path& source = request.sources[0];
  if (request.sources.size() == 1 && is_timeline(source)) return report_timeline(request);
  const bool is_run = request.sources.size() == 1 && !is_study(source) && holds_run(source);
  for (const std::filesystem::path& each : request.sources) {
    if (is_run || is_study(each)) continue;
    throw InputError(fmt::format("{} has no {}. Name the --out of {}", each.string(),
                                 request.sources.size() == 1 ? "results.json or run.json" : "results.json",
                                 request.sources.size() == 1 ? "ringfuse scale, train or eval"
                                                             : "ringfuse scale, since only studies can be compared"));
  }
  if (is_run || request.sources.size() > 1) require_no_study_flags(request);

  const bool is_folder = io::status_of(source).type == io::FileType::folder;
  const std::filesystem::path own = is_folder ? source : absolute(source).parent_path();
  const std::filesystem::path out = !request.out.empty()         ? std::filesystem::path(request.out)
                                    : request.sources.size() > 1 ? "comparison"
                                                                 : own;
  const bool is_own =
      request.sources.size() == 1 && is_same_folder(out, own) && (is_folder || source.filename() == study_results_name);
  if (!is_own) require_no_other_results(out);
  if (is_run) return publish(run_page(source), out);

  Study study = read_study(source);
  if (request.sources.size() > 1)
    return publish(comparison_page(StudyAnalysis(study), StudyAnalysis(read_study(request.sources[1]))), out);
  if (!request.networks.empty()) study.networks = request.networks;
  study.report.update(request.settings);
  collect_ended_jobs(study, own);
  is_own ? publish_study(study, out) : publish(study_page(StudyAnalysis(study)), out);
}

}  // namespace

void require_study_overwritable(const Study& study, const std::filesystem::path& folder) {
  require_page_overwritable(study_page(StudyAnalysis(study)), folder);
}

void publish_study(const Study& study, const std::filesystem::path& folder, bool prints) {
  const StudyAnalysis analysis(study);
  const Page page = study_page(analysis);
  require_page_overwritable(page, folder);
  io::write_atomically(folder / study_results_name, results_as_json(analysis));
  // A prediction that no longer holds must not stay among the figures.
  const std::filesystem::path predicted = folder / "plots/prediction.svg";
  if (analysis.forecast.predictions.empty() && is_own_chart(start_of_file(predicted, 4096))) io::remove_file(predicted);
  prints ? publish(page, folder) : write_page(page, folder);
}

ExitStatus report(const std::vector<std::string>& arguments) {
  const ReportRequest request = parse_report_request(arguments);
  try {
    write_report(request);
  } catch (const io::StorageError& error) {
    if (!error.is_permanent()) throw;
    throw InputError(fmt::format("{}. Name a writable folder with --out", error.cause()));
  }
  return status_done;
}

std::string report_help() {
  ReportRequest unused;
  const std::string flags = report_command_line(unused).describe();
  return "Writes report.html and its plots as SVG files in plots/, and prints a summary. Start it without a "
         "launcher.\n\n"
         "Usage: ringfuse report STUDY          a scaling study; also collects the results of finished SLURM jobs\n"
         "       ringfuse report RUN            the results, curves and step times in the --out of train or eval\n"
         "       ringfuse report TIMELINE       the step-time breakdown and the stragglers in a timeline's file\n"
         "       ringfuse report STUDY STUDY    a comparison of two studies\n" +
         flags.substr(0, flags.size() - 1);
}

}  // namespace ringfuse::launch
