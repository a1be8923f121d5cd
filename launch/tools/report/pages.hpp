#pragma once

#include <filesystem>
#include <functional>

#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/page.hpp>
#include <ringfuse/launch/tools/study/analysis.hpp>

// The three kinds of report, and the plots and tables that they share.

namespace ringfuse::launch {

Page study_page(const StudyAnalysis& analysis);
Page comparison_page(const StudyAnalysis& first, const StudyAnalysis& second);

/// For the output folder of `train` or a Trainer, finished or not, or of `eval`. Throws InputError.
Page run_page(const std::filesystem::path& folder);

/// Plots `metric` against the rank count. With `spread`, error bars show the range of the repeats.
Curve curve_of(const Series& series, std::string label, const std::function<double(const ResultRow&)>& metric,
               bool spread = false);
Bar step_bar(std::string label, const StepBreakdown& seconds);
std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note = "",
                       double width = study_chart_width);
std::string memory_chart(const std::vector<std::pair<std::string, MemoryByKind>>& memories,
                         double width = study_chart_width);

/// The step-time breakdown of each host's busiest rank, or of each rank if there is one host. It has up to 16 bars.
std::string host_chart(const Measurement& run, double width = study_chart_width);

/// The processor, the device and the transport, in one line.
std::string describe_hardware(const Measurement& run);
Table environment_table(const Measurement& run);

}  // namespace ringfuse::launch
