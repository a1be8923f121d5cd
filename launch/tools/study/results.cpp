#include <algorithm>

#include <fmt/ranges.h>

#include <ringfuse/core/io/folder.hpp>
#include <ringfuse/core/io/text.hpp>
#include <ringfuse/core/io/utf8.hpp>
#include <ringfuse/launch/output/csv_text.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/versioned_json.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>
#include <ringfuse/launch/tools/study/results.hpp>
#include <ringfuse/launch/tools/study/sample_counts.hpp>

namespace ringfuse::launch {
namespace {

bool is_valid_study(const Study& study) {
  const auto is_count = [](std::int64_t count) { return count >= 1 && count <= 2'000'000'000; };
  const auto is_batch = [&](std::int64_t batch) {
    return study.sets_batch() || study.command.empty() ? is_count(batch) : batch == 0;
  };
  const auto is_amount = [](double amount) { return amount == 0 || (amount > 1e-12 && amount < 1e30); };
  const auto is_sound = [&](const Point& point) {
    return is_count(point.ranks) && is_batch(point.global_batch) &&
           std::ranges::all_of(point.runs,
                               [&](const Measurement& run) { return run.is_valid() && run.job_size() == point.ranks; });
  };
  return is_batch(study.batch_size) && is_batch(study.global_batch) && is_count(study.repeats) &&
         is_amount(study.report.peak_flops_per_s) && is_amount(study.report.run_samples) &&
         is_amount(study.report.min_efficiency) && !study.scalings.empty() &&
         std::ranges::all_of(study.scalings,
                             [](const std::string& each) {
                               return io::is_among(each, {"weak", "strong", "mixed"});
                             }) &&
         std::ranges::all_of(study.points, is_sound);
}

/// A line of results.csv, and of the table in results.json. What is not measured is null.
json::Node result_row(const StudyAnalysis& analysis, const Series& series, const ResultRow& row) {
  const Measurement* run = row.median_run;
  json::Node tree{{"model", io::as_utf8(analysis.study.model())},
                  {"data", io::as_utf8(analysis.study.flag("data"))},
                  {"scaling", series.scaling},
                  {"amp", run != nullptr ? run->amp : series.setting.amp},
                  {"wire", run != nullptr ? run->wire : series.setting.wire},
                  {"fusion_mib", series.setting.fusion_mib},
                  {"ranks", row.point->ranks},
                  {"nodes", run != nullptr ? json::Node(run->nodes) : json::Node()},
                  {"global_batch", row.global_batch() > 0 ? json::Node(row.global_batch()) : json::Node()},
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

  const auto add_known = [&](const char* name, const auto& value_of) {
    const double value = run != nullptr ? value_of() : 0;
    tree[name] = value > 0 ? json::Node(value) : json::Node();
  };
  const double samples = analysis.study.report.samples();
  add_known("speedup_ci_low", [&] { return row.speedup_interval().value_or(Interval()).low; });
  add_known("speedup_ci_high", [&] { return row.speedup_interval().value_or(Interval()).high; });
  add_known("efficiency_ci_low", [&] { return row.efficiency_interval.value_or(Interval()).low; });
  add_known("efficiency_ci_high", [&] { return row.efficiency_interval.value_or(Interval()).high; });
  add_known("flops_per_s", [&] { return analysis.flops_per_s(row); });
  add_known("share_of_peak", [&] { return analysis.share_of_peak(row); });
  add_known("peak_rss_mib", [&] { return static_cast<double>(run->largest_peak_rss()) / (1 << 20); });
  add_known("peak_gpu_mib", [&] { return static_cast<double>(run->gpu_bytes) / (1 << 20); });
  tree["run_samples"] = std::llround(std::min(samples, 1e18));
  add_known("run_hours", [&] { return row.hours_for(samples); });
  add_known("run_node_hours", [&] { return row.node_hours_for(samples); });
  tree["shared_cores"] = run != nullptr ? json::Node(row.has_shared_cores()) : json::Node();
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
    if (run.job_size() != point.ranks) {
      point.failure =
          fmt::format("the launcher started {}, not {}. Leave the rank count out of --launcher and --sbatch",
                      format_count(run.job_size(), "rank"), point.ranks);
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
  for (Point& point : study.points) {
    if (file.filename() == study_results_name) collect_runs(folder, point);
  }
  // Version 1 passed the peak on to the runs.
  if (const std::optional<double> peak = io::to_number(study.flag("peak-tflops"));
      peak && *peak >= 1e-6 && *peak <= 1e6) {
    study.report.peak_flops_per_s = 1e12 * *peak;
    std::erase_if(study.flags, [](const GivenFlag& flag) { return flag.name == "peak-tflops"; });
  }
  settle_sample_counts(study);
  return study;
}

std::string results_as_json(const StudyAnalysis& analysis) {
  json::Node tree{{"verdicts", json::encode(analysis.summaries)},
                  {"table", result_rows(analysis)},
                  {"projections", json::encode(analysis.forecast.predictions)},
                  {"held_out", json::encode(analysis.forecast.checks)},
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
         (heading.ends_with(",rank_hours_per_million_samples,failure") ||
          heading.ends_with(",run_node_hours,shared_cores"));
}

}  // namespace ringfuse::launch
