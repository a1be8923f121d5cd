#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ringfuse/launch/output/number_format.hpp>
#include <ringfuse/launch/output/throughput.hpp>
#include <ringfuse/launch/tools/report/study_sections.hpp>
#include <ringfuse/launch/tools/report/table_files.hpp>
#include <ringfuse/launch/tools/study/results.hpp>

namespace ringfuse::launch {
namespace {

constexpr const char* interval_note =
    "Each row is the median run. In brackets are 95% confidence intervals, from the repeats of that size and of the "
    "smallest.";

std::string study_title(const Study& study) {
  if (study.command.empty())
    return fmt::format("{}: scaling of {} on {}", study.name, study.flag("model"), study.flag("data"));
  return fmt::format("{}: scaling of {}", study.name, study.model().empty() ? "a command" : study.model());
}

std::string describe_cost(const StudyAnalysis& analysis, const ResultRow& row) {
  const double samples = analysis.study.report.samples();
  const std::string gpu_hours = format_number(row.hours_for(samples) * static_cast<double>(row.point->ranks));
  return fmt::format("{} node-hours{}", format_number(row.node_hours_for(samples)),
                     analysis.unit() == "GPU" ? fmt::format(" ({} GPU-hours)", gpu_hours) : "");
}

/// A size is recommended only against a baseline, and if neither shared its cores.
bool can_recommend(const Series& series, const ScalingSummary& summary) {
  return series.largest() != series.baseline() && series.baseline()->is_undisturbed() &&
         std::none_of(series.baseline(), series.largest() + 1, [&](const ResultRow& row) {
           return row.median_run != nullptr && !row.is_undisturbed() && &row <= summary.recommended + 1 &&
                  (row.has_shared_cores() || summary.recommended == series.baseline());
         });
}

std::string describe_recommendations(const StudyAnalysis& analysis) {
  const ReportSettings& settings = analysis.study.report;
  std::vector<std::string> sentences;
  for (std::size_t mode = 0; mode < analysis.best.size(); ++mode) {
    const ScalingSummary& summary = analysis.summaries[mode];
    const ResultRow& row = *summary.recommended;
    if (!can_recommend(*analysis.best[mode], summary)) continue;
    sentences.push_back(fmt::format(
        "For {} scaling: {}, at a global batch of {}. A run of {} samples then takes {} and {}.", summary.scaling,
        describe_size(row), format_integer(row.global_batch()), format_number(settings.samples()),
        format_hours(row.hours_for(settings.samples())), describe_cost(analysis, row)));
    if (row.efficiency_interval && row.efficiency_interval->low < settings.efficiency_threshold())
      sentences.push_back(fmt::format("Its efficiency may be as low as {:.0f}%; more --repeats would narrow that.",
                                      100 * row.efficiency_interval->low));
  }
  if (sentences.empty()) return "None yet: it takes two sizes that were measured with their cores to themselves.";
  return fmt::format("The largest measured size that keeps a parallel efficiency of {:.0f}%. {}",
                     100 * settings.efficiency_threshold(), fmt::join(sentences, " "));
}

std::vector<Headline> study_headlines(const StudyAnalysis& analysis) {
  const Series& series = *analysis.best[0];
  const ScalingSummary& summary = analysis.summaries[0];
  const bool recommends = can_recommend(series, summary);
  const ResultRow& row = recommends ? *summary.recommended : *series.largest();
  const double samples = analysis.study.report.samples();
  std::vector<Headline> headlines{
      {recommends ? "Recommended size" : "Largest size", format_count(row.point->ranks, "rank"),
       fmt::format("on {}, {} scaling", format_count(row.median_run->nodes, "node"), summary.scaling)},
      {"Parallel efficiency", fmt::format("{:.0f}%", 100 * row.efficiency),
       "against " + format_count(series.baseline()->point->ranks, "rank")},
      {"Wall time", format_hours(row.hours_for(samples)),
       fmt::format("and {} for {} samples", describe_cost(analysis, row), format_number(samples))}};
  if (const double share = analysis.share_of_peak(row); analysis.flops_per_sample > 0) {
    headlines.push_back({"Sustained", format_flops(analysis.flops_per_s(row)),
                         share > 0 ? fmt::format("{:.1f}% of peak", 100 * share) : "over all ranks"});
  }
  const std::int64_t gpu_bytes = row.median_run->gpu_bytes;
  if (const std::int64_t bytes = gpu_bytes > 0 ? gpu_bytes : row.median_run->largest_peak_rss(); bytes > 0) {
    headlines.push_back({"Memory per rank", format_number(static_cast<double>(bytes) / (1 << 20)) + " MiB",
                         gpu_bytes > 0 ? "on the GPU" : "peak resident set"});
  }
  return headlines;
}

std::string describe_forecast(const Forecast& forecast) {
  std::vector<std::string> sentences;
  for (const Prediction& prediction : forecast.predictions) {
    const auto at = [](const PredictedPoint& each) {
      return fmt::format("{} at {}", percent_with_interval(each.efficiency, each.band),
                         format_count(each.ranks, "rank"));
    };
    sentences.push_back(fmt::format("With {}: {}, and {}.", prediction.network, at(prediction.points[1]),
                                    at(prediction.points.back())));
  }
  if (forecast.checks.empty()) {
    sentences.emplace_back("The model is unchecked for this job. Measure a second size on several nodes to check it.");
  } else {
    const HeldOutCheck& check = forecast.checks.back();
    sentences.push_back(fmt::format("Fitted up to {}, the model's error for the held-out step time at {} is {:+.1f}%.",
                                    format_count(check.basis_ranks, "rank"), format_count(check.ranks, "rank"),
                                    100 * check.error()));
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

PageSection table_section(std::string heading, std::string text, std::vector<std::pair<std::string, Table>> tables) {
  std::erase_if(tables, [](const auto& each) { return each.second.size() < 2; });
  return {std::move(heading), std::move(text), {}, std::move(tables), PageSection::Columns::one};
}

void add_measured_sections(Page& page, const StudyAnalysis& analysis) {
  const ResultRow& largest = *analysis.best.front()->largest();
  const Table resources = resources_table(analysis);
  const std::string costs = fmt::format(
      "Wall time and node-hours are for a run of {} samples at the measured speed, without start-up{}.",
      format_number(analysis.study.report.samples()),
      analysis.study.command.empty() ? ", validation and checkpoints"
                                     : ". Validation and checkpoints count only if they ran among the measured steps");
  page.sections = {
      {.plots = scaling_plots(analysis)},
      table_section("Resources", costs, {{"", resources}}),
      {.plots = resource_plots(analysis)},
      {"Where the time goes", "", step_plots(analysis)},
      table_section("", "",
                    {{"Efficiency loss by phase, in percentage points", efficiency_loss_table(analysis)},
                     {fmt::format("Stragglers at {}, busiest first", format_count(largest.point->ranks, "rank")),
                      largest.point->ranks > 1 ? straggler_table(*largest.median_run) : Table()}})};
  if (!analysis.forecast.predictions.empty()) {
    page.sections.push_back({"Predicted weak scaling (not measured)",
                             "It assumes nodes like the measured ones, and links that share no bottleneck.",
                             {prediction_plot(analysis)}});
    if (!analysis.forecast.checks.empty())
      page.sections.back().tables = {
          {"Measured points, predicted from smaller ones", held_out_table(analysis.forecast)}};
    page.sections.push_back(table_section("", "", {{"", predictions_table(analysis)}}));
  }
  page.appendices.emplace_back("Hardware and software", environment_table(*largest.median_run));
  page.files.push_back(latex_file("results.tex", {{"Measured scaling. " + page.table_note, page.table},
                                                  {"Performance and resources. " + costs, resources}}));
}

}  // namespace

Page study_page(const StudyAnalysis& analysis) {
  const Study& study = analysis.study;
  Page page{.title = study_title(study),
            .subtitle = "No point has been measured yet.",
            .table = results_table(analysis),
            .appendices = {{"The job", job_table(analysis)}},
            .files = {{"results.csv", results_as_csv(analysis), is_own_csv}}};
  for (const ScalingSummary& summary : analysis.summaries)
    page.summary.push_back(
        {scaling_title(summary.scaling) + '.', fmt::format("{}", fmt::join(summary.sentences, " "))});
  if (!analysis.best.empty()) page.summary.push_back({"Recommended size.", describe_recommendations(analysis)});
  if (!analysis.forecast.predictions.empty())
    page.summary.push_back({"Predicted weak-scaling efficiency (not measured).", describe_forecast(analysis.forecast)});
  for (const std::string& warning : analysis.warnings) page.summary.push_back({"", warning});
  if (analysis.best.empty()) return page;

  const std::string dates = dates_of(study);
  page.subtitle = fmt::format("{}{}. {}", machine_of(study), dates.empty() ? "" : ", " + dates,
                              describe_hardware(*analysis.best.front()->largest()->median_run));
  page.headlines = study_headlines(analysis);
  page.table_note = fmt::format("Weak scaling keeps the batch of a rank, and strong scaling the global batch. {}",
                                study.repeats > 1 ? interval_note : "Intervals need two or more repeats.");
  add_measured_sections(page, analysis);
  return page;
}

}  // namespace ringfuse::launch
