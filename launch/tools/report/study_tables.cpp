#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/report/study_sections.hpp>
#include <ringfuse/launch/tools/run/process.hpp>

namespace ringfuse::launch {
namespace {

void drop_empty_columns(Table& table) {
  for (std::size_t column = table[0].size(); table.size() > 1 && column-- > 0;) {
    const auto is_empty = [column](const std::vector<std::string>& row) {
      return row[column].empty() || row[column] == "-";
    };
    if (!std::all_of(table.begin() + 1, table.end(), is_empty)) continue;
    for (std::vector<std::string>& row : table) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
}

std::string note_on(const ResultRow& row) {
  if (row.status() != "measured") return row.status();
  return row.has_shared_cores() ? "shared cores" : row.point->failure.empty() ? "" : "a repeat failed";
}

std::string known_number(double value) { return value > 0 ? format_number(value) : "-"; }

/// As in "25.6 GFLOP".
std::string format_work(double flops) {
  if (flops < 1e6) return format_number(flops) + " FLOP";
  const std::string rate = format_flops(flops);
  return rate.substr(0, rate.rfind('/'));
}

std::string command_of(const Study& study) {
  if (!study.command.empty()) return shell_line(study.command_words());
  Words words{"ringfuse", "bench", "train"};
  for (const auto& [name, value] : study.flags) {
    if (name == "batch-size" || name == "global-batch") continue;
    words.push_back("--" + name);
    if (!value.empty()) words.push_back(value);
  }
  return shell_line(words);
}

std::string describe_parameters(const Measurement& run) {
  const bool is_pipeline = std::ranges::count(run.transfers, "send", &Transfer::collective) > 0;
  return run.parameters > 0 ? format_integer(run.parameters) + (is_pipeline ? " on the rank that has most" : "") : "";
}

std::string method_of(const Study& study) {
  std::set<std::int64_t> steps;
  for (const Point& point : study.points) {
    for (const Measurement& run : point.runs) steps.insert(run.steps);
  }
  if (steps.empty()) return "";
  const std::string warmup = study.flag("drop-steps");
  return fmt::format("{} of each point, each of {}{} after {} of warm-up", format_count(study.repeats, "run"),
                     steps.size() > 1 ? format_integer(*steps.begin()) + " to " : "",
                     format_count(*steps.rbegin(), "step"), warmup.empty() ? "10" : warmup);
}

}  // namespace

std::string format_hours(double hours) {
  if (hours >= 1) return format_number(hours) + " h";
  return hours >= 1.0 / 60 ? format_number(60 * hours) + " min" : format_number(3600 * hours) + " s";
}

std::string machine_of(const Study& study) {
  const Measurement* run = study.any_run();
  if (!study.report.machine.empty() || run == nullptr) return study.report.machine;
  return run->cluster.empty() ? run->ranks[0].host : run->cluster;
}

std::string dates_of(const Study& study) {
  std::set<std::string> days;
  for (const Point& point : study.points) {
    for (const Measurement& run : point.runs) days.insert(run.date.substr(0, run.date.find('T')));
  }
  days.erase("");
  return days.empty() ? "" : days.size() == 1 ? *days.begin() : fmt::format("{} to {}", *days.begin(), *days.rbegin());
}

Table results_table(const StudyAnalysis& analysis) {
  Table table{
      {"Scaling", "Ranks", "Nodes", "Global batch", "Samples/s", "Step (ms)", "Speed-up", "Efficiency", "Note"}};
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) {
      std::vector<std::string>& cells = table.emplace_back(table[0].size(), "-");
      cells[0] = analysis.label_of(series);
      cells[1] = format_integer(row.point->ranks);
      if (row.global_batch() > 0) cells[3] = format_integer(row.global_batch());
      cells[8] = note_on(row);
      if (row.median_run == nullptr) continue;
      cells[2] = format_integer(row.median_run->nodes);
      cells[4] = format_number(row.median_run->samples_per_s());
      cells[5] = format_number(1000 * row.median_run->step_seconds());
      cells[6] = ratio_with_interval(row.speedup, row.speedup_interval());
      cells[7] = percent_with_interval(row.efficiency, row.efficiency_interval);
    }
  }
  drop_empty_columns(table);
  return table;
}

Table resources_table(const StudyAnalysis& analysis) {
  const double samples = analysis.study.report.samples();
  const bool is_tera = !analysis.best.empty() && analysis.flops_per_s(*analysis.best[0]->baseline()) >= 1e12;
  Table table{{"Scaling", "Ranks", is_tera ? "TFLOP/s" : "GFLOP/s", "Of peak", "RSS per rank (MiB)", "GPU memory (MiB)",
               "Wall time (h)", "Node-hours", "GPU-hours"}};
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) {
      const Measurement* run = row.median_run;
      if (run == nullptr) continue;
      const double share = analysis.share_of_peak(row);
      table.push_back(
          {analysis.label_of(series), format_integer(row.point->ranks),
           known_number(analysis.flops_per_s(row) / (is_tera ? 1e12 : 1e9)),
           share > 0 ? fmt::format("{:.1f}%", 100 * share) : "-",
           known_number(static_cast<double>(run->largest_peak_rss()) / (1 << 20)),
           known_number(static_cast<double>(run->gpu_bytes) / (1 << 20)), format_number(row.hours_for(samples)),
           format_number(row.node_hours_for(samples)),
           known_number(run->device == "cuda" ? row.hours_for(samples) * static_cast<double>(row.point->ranks) : 0)});
    }
  }
  drop_empty_columns(table);
  return table;
}

Table efficiency_loss_table(const StudyAnalysis& analysis) {
  Table table{{"Scaling", "Ranks", "Total"}};
  table[0].insert(table[0].end(), phase_names.begin(), phase_names.end());
  const auto points = [](double share) { return fmt::format("{:.1f}", std::abs(share) < 5e-4 ? 0 : 100 * share); };
  for (const Series& series : analysis.series) {
    for (const ResultRow& row : series.rows) {
      if (row.median_run == nullptr || &row == series.baseline()) continue;
      table.push_back({analysis.label_of(series), format_integer(row.point->ranks), points(row.lost.sum())});
      std::ranges::transform(row.lost.values, std::back_inserter(table.back()), points);
    }
  }
  return table;
}

Table held_out_table(const Forecast& forecast) {
  Table table{{"Fitted up to (ranks)", "Held out (ranks)", "Predicted step (ms)", "Measured step (ms)", "Error"}};
  for (const HeldOutCheck& check : forecast.checks) {
    table.push_back({format_integer(check.basis_ranks), format_integer(check.ranks),
                     format_number(1000 * check.predicted_seconds), format_number(1000 * check.measured_seconds),
                     fmt::format("{:+.1f}%", 100 * check.error())});
  }
  return table;
}

Table predictions_table(const StudyAnalysis& analysis) {
  Table table{{"Network", "Ranks", "Nodes", "Step (ms)", "Efficiency", "Wall time (h)", "Node-hours"}};
  for (const Prediction& prediction : analysis.forecast.predictions) {
    for (const PredictedPoint& each : prediction.points) {
      const double hours = analysis.study.report.samples() / each.samples_per_s / 3600;
      table.push_back({prediction.network, format_integer(each.ranks), format_integer(each.nodes),
                       format_number(1000 * each.step_seconds), percent_with_interval(each.efficiency, each.band),
                       format_number(hours), format_number(hours * static_cast<double>(each.nodes))});
    }
  }
  return table;
}

Table job_table(const StudyAnalysis& analysis) {
  const Study& study = analysis.study;
  const Measurement* run = study.any_run();
  Table table{{"Item", "Value"},
              {"Date (UTC)", dates_of(study)},
              {"Machine", machine_of(study)},
              {"Command", command_of(study)},
              {"Launcher", fmt::format("{}", fmt::join(study.launchers, "; "))},
              {"Model", study.model()},
              {"Parameters", run != nullptr ? describe_parameters(*run) : ""}};
  if (analysis.flops_per_sample > 0)
    table.push_back({"Work per sample", format_work(analysis.flops_per_sample) +
                                            " in matrix products and convolutions, forward and backward"});
  if (const double peak = analysis.best.empty() ? 0 : analysis.peak_flops_per_s(*analysis.best[0]->baseline());
      peak > 0) {
    table.push_back({"Peak per rank",
                     format_flops(peak) +
                         (study.report.peak_flops_per_s > 0 ? ", as stated" : ", NVIDIA's figure for dense products")});
  }
  for (const std::string& scaling : study.sets_batch() ? study.scalings : Words()) {
    table.push_back({fmt::format("Batch size, {} scaling", scaling),
                     scaling == "weak" ? format_integer(study.batch_size) + " per rank"
                                       : format_integer(study.global_batch) + " global"});
  }
  const std::int64_t threads = run != nullptr && run->threads > 0 ? run->threads : study.threads;
  table.insert(table.end(), {{"Samples", study.sample_note},
                             {"Threads per rank", threads > 0 ? format_integer(threads) : ""},
                             {"Method", method_of(study)},
                             {"Cost of this study",
                              fmt::format("{} {}-hours", format_number(rank_hours_spent(study)), analysis.unit())}});
  std::erase_if(table, [](const std::vector<std::string>& row) { return row[1].empty(); });
  return table;
}

}  // namespace ringfuse::launch
