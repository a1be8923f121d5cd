#include <algorithm>

#include <fmt/ranges.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/csv_text.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>
#include <ringfuse/launch/tools/study/results.hpp>

namespace ringfuse::launch {
namespace {

bool is_valid_study(const Study& study) {
  const auto is_count = [](std::int64_t count) { return count >= 1 && count <= 2'000'000'000; };
  const auto is_sound = [&](const Point& point) {
    return is_count(point.ranks) && is_count(point.global_batch) &&
           std::ranges::all_of(point.runs, [&](const Measurement& run) {
             return run.is_valid() && std::ssize(run.ranks) == point.ranks;
           });
  };
  return is_count(study.batch_size) && is_count(study.global_batch) && is_count(study.repeats) &&
         !study.scalings.empty() &&
         std::ranges::all_of(study.scalings,
                             [](const std::string& each) { return each == "weak" || each == "strong"; }) &&
         std::ranges::all_of(study.points, is_sound);
}

/// A line of results.csv, and of the table in results.json. What is not measured is null.
json::Node result_row(const StudyAnalysis& analysis, const Series& series, const ResultRow& row) {
  const Measurement* run = row.median_run;
  json::Node tree{{"model", io::as_utf8(analysis.study.flag("model"))},
                  {"data", io::as_utf8(analysis.study.flag("data"))},
                  {"scaling", series.scaling},
                  {"amp", run != nullptr ? run->amp : series.setting.amp},
                  {"wire", run != nullptr ? run->wire : series.setting.wire},
                  {"fusion_mib", series.setting.fusion_mib},
                  {"ranks", row.point->ranks},
                  {"nodes", run != nullptr ? json::Node(run->nodes) : json::Node()},
                  {"global_batch", row.point->global_batch},
                  {"status", row.status()},
                  {"repeats", row.point->runs.size()}};
  const auto add = [&](const std::string& name, double value) {
    tree[name] = run != nullptr ? json::Node(value) : json::Node();
  };
  const StepBreakdown mean = run != nullptr ? run->mean() : StepBreakdown();
  add("samples_per_s", run != nullptr ? run->samples_per_s() : 0);
  add("step_ms", 1000 * mean.sum());
  add("speedup", row.speedup);
  add("efficiency", row.efficiency);
  add("efficiency_min", row.min_efficiency);
  add("efficiency_max", row.max_efficiency);
  StepBreakdown::fields(mean,
                        [&](const char* name, double seconds) { add(fmt::format("{}_ms", name), 1000 * seconds); });
  StepBreakdown::fields(row.lost, [&](const char* name, double share) { add(fmt::format("lost_to_{}", name), share); });
  add("rank_hours_per_million_samples", run != nullptr ? row.rank_hours_per_million_samples() : 0);
  tree["failure"] = io::as_utf8(row.point->failure);
  return tree;
}

json::Node result_rows(const StudyAnalysis& analysis) {
  json::Node rows = json::Node::array();
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) rows.push_back(result_row(analysis, series, row));
  }
  return rows;
}

}  // namespace

std::filesystem::path measurement_path(const std::filesystem::path& folder, const Point& point, std::int64_t repeat) {
  return folder / "runs" / fmt::format("{}-run{}.json", point.key(), repeat);
}

bool collect_runs(const std::filesystem::path& folder, Point& point) {
  const std::size_t before = point.runs.size();
  while (io::path_exists(measurement_path(folder, point, std::ssize(point.runs) + 1))) {
    const std::filesystem::path path = measurement_path(folder, point, std::ssize(point.runs) + 1);
    Measurement run = read_measurement(path);
    if (std::ssize(run.ranks) != point.ranks) {
      point.failure =
          fmt::format("the launcher started {}, not {}. Leave the rank count out of --launcher and --sbatch",
                      format_count(std::ssize(run.ranks), "rank"), point.ranks);
      io::remove_file(path);
      break;
    }
    point.runs.push_back(std::move(run));
    point.failure.clear();
  }
  return point.runs.size() > before;
}

Study read_study(const std::filesystem::path& path) {
  const std::filesystem::path file =
      io::status_of(path).type == io::FileType::folder ? path / study_results_name : path;
  const std::filesystem::path folder = resolved_path(file).parent_path();
  auto study = json::read<Study>(file, study_format_version, is_valid_study);
  study.name = file.filename() == study_results_name ? folder.filename() : file.stem();
  if (file.filename() != study_results_name) return study;
  for (Point& point : study.points) collect_runs(folder, point);
  return study;
}

std::string results_as_json(const StudyAnalysis& analysis) {
  json::Node tree{{"verdicts", json::encode(analysis.summaries)},
                  {"table", result_rows(analysis)},
                  {"projections", json::encode(analysis.predictions)},
                  {"rank_hours_spent", rank_hours_spent(analysis.study)}};
  tree.update(json::encode(analysis.study));
  return json::dump(study_format_version, tree, 1);
}

std::string results_as_csv(const StudyAnalysis& analysis) {
  std::string text;
  for (const json::Node& row : result_rows(analysis)) {
    std::vector<std::string> names;
    std::vector<std::string> cells;
    for (const auto& [name, value] : row.items()) {
      names.push_back(name);
      cells.push_back(value.is_string()         ? csv_text(io::printable_lines(value.get<std::string>()))
                      : value.is_number_float() ? fmt::format("{:.6g}", value.get<double>())
                      : value.is_null()         ? ""
                                                : value.dump());
    }
    if (text.empty()) text = fmt::format("{}\n", fmt::join(names, ","));
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

bool is_own_csv(std::string_view start) {
  const std::string_view heading = start.substr(0, start.find('\n'));
  return heading.starts_with("model,data,scaling,amp,wire,fusion_mib,ranks,nodes,global_batch,status,repeats,") &&
         heading.ends_with(",rank_hours_per_million_samples,failure");
}

}  // namespace ringfuse::launch
