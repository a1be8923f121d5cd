#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/core/io/text.hpp>
#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/result_files.hpp>
#include <ringfuse/launch/tools/report/pages.hpp>
#include <ringfuse/launch/tools/report/run_sections.hpp>
#include <ringfuse/launch/tools/study/resolved_path.hpp>

namespace ringfuse::launch {
namespace {

/// The settings identify the data by its contents, so its path is known only once a job has ended.
std::string data_path_of(const StoredRun& run) {
  return run.is_finished ? run.text("data") : run.measurement ? run.measurement->data : "";
}

std::string run_title(const StoredRun& run, const std::filesystem::path& folder) {
  std::string data = data_path_of(run);
  while (data.ends_with('/')) data.pop_back();
  data = std::filesystem::path(data).filename();
  return fmt::format("{}: {}{}{}", elide(resolved_path(folder / run_name).parent_path().filename().string(), 400),
                     run.is_evaluation() ? "evaluation of " : "", run.setting("--model"),
                     io::is_among(data, {"", ".", ".."}) ? "" : " on " + elide(data, 400));
}

std::string run_subtitle(const StoredRun& run) {
  std::vector<std::string> parts;
  const auto add = [&](std::optional<double> count, std::string_view noun) {
    if (count && *count >= 1 && *count < 1e15) parts.push_back(format_count(std::llround(*count), noun));
  };
  const auto leading_number = [&](const char* setting) {
    return io::to_number(io::split(run.setting(setting) + ' ', ' ')[0]);
  };
  if (!run.is_evaluation()) {
    add(leading_number("training data"), "training sample");
    add(leading_number("held-out data"), "validation sample");
  }
  if (run.is_regression()) add(static_cast<double>(std::max(run.result.rmse.size(), run.targets.size())), "target");
  if (run.confusion) parts.push_back(format_integer(run.confusion->classes) + " classes");
  add(run.measurement ? static_cast<double>(run.measurement->ranks.size()) : run.number("ranks"), "rank");
  if (const std::string precision = run.setting("--amp"); !precision.empty()) parts.push_back(precision);
  return fmt::format("{}", fmt::join(parts, ", "));
}

Table summary_table(const StoredRun& run) {
  Table table{{"Item", "Value"}};
  for (const char* name : {"ringfuse", "data", "data_format", "device", "device_description", "attention"}) {
    if (!run.text(name).empty()) table.push_back({name, run.text(name)});
  }
  for (const char* name : {"steps", "skipped_steps", "ranks", "nodes", "global_batch", "seconds", "samples_per_s",
                           "tokens_per_s", "utilisation", "test_loss", "test_accuracy", "best_loss", "peak_rss_mib"}) {
    if (std::isfinite(run.number(name))) table.push_back({name, fmt::format("{:.9g}", run.number(name))});
  }
  return table;
}

void add_step_breakdown(Page& page, const Measurement& job) {
  const Bottleneck bottleneck = find_bottleneck(job, std::span(&job, 1), {});
  page.summary.push_back(
      {"Step-time breakdown.", fmt::format("{}. {}{}{}", describe_breakdown(job.mean()), bottleneck.describe(),
                                           bottleneck.advice.empty() ? "" : " ", bottleneck.advice)});
  page.sections.push_back({"Step time and memory",
                           fmt::format("Of the last job that ended, on {}.", describe_hardware(job)),
                           {{"stragglers", host_chart(job)}, {"memory", memory_chart({{"largest rank", &job}})}}});
}

PageSection settings_section(const StoredRun& run) {
  Table settings{{"Item", "Value"}};
  for (const auto& [name, value] : run.settings) settings.push_back({name, value});
  PageSection section{.heading = "Settings", .tables = {{"What identifies the run", settings}}};
  if (run.is_finished) section.tables.emplace_back("From summary.json", summary_table(run));
  return section;
}

}  // namespace

Page run_page(const std::filesystem::path& folder) {
  const StoredRun run = read_stored_run(folder);
  Page page{.title = run_title(run, folder),
            .subtitle = run_subtitle(run),
            .headlines = run_headlines(run),
            .summary = run_summary(run),
            .sections = {learning_curves(run)}};
  std::ranges::move(class_sections(run), std::back_inserter(page.sections));
  std::ranges::move(target_sections(run), std::back_inserter(page.sections));
  page.sections.push_back(step_curves(run));
  if (run.measurement) add_step_breakdown(page, *run.measurement);
  page.sections.push_back(settings_section(run));
  if (run.measurement) page.appendices.emplace_back("Hardware and software", environment_table(*run.measurement));
  return page;
}

}  // namespace ringfuse::launch
