#pragma once

#include <filesystem>
#include <functional>

#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/page.hpp>
#include <ringfuse/launch/tools/study/analysis.hpp>

// The kinds of report, and the plots and tables that they share.

namespace ringfuse::launch {

Page study_page(const StudyAnalysis& analysis);
Page comparison_page(const StudyAnalysis& first, const StudyAnalysis& second);

/// For the output folder of `train` or a Trainer, finished or not, or of `eval`. Throws InputError.
Page run_page(const std::filesystem::path& folder);

/// Whether the file starts as a timeline of ringfuse does.
bool is_timeline(const std::filesystem::path& path);

/// Throws InputError.
Page timeline_page(const std::filesystem::path& path);

/// Plots `metric` against the rank count, with error bars if `interval` gives any. Disturbed points are hollow.
Curve curve_of(const Series& series, std::string label, const std::function<double(const ResultRow&)>& metric,
               const std::function<std::optional<Interval>(const ResultRow&)>& interval = {});
Curve efficiency_curve(const Series& series, std::string label);
Bar step_bar(std::string label, const StepBreakdown& seconds);
std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note = "");

/// A bar for each run. It adds up to what the process took, or on a GPU its allocator.
std::string memory_chart(const std::vector<std::pair<std::string, const Measurement*>>& runs);

/// The step-time breakdown of each host's busiest rank, or of each rank if there is one host. It has up to 16 bars.
std::string host_chart(const Measurement& run);

/// The same in figures, for up to 16 ranks.
Table straggler_table(const Measurement& run);

/// As in "Weak scaling".
std::string scaling_title(const std::string& scaling);

/// As in "93% (90-96)", for an efficiency.
std::string percent_with_interval(double value, const std::optional<Interval>& interval);
std::string ratio_with_interval(double value, const std::optional<Interval>& interval);

/// The processor, the device and the transport, in one line.
std::string describe_hardware(const Measurement& run);
Table environment_table(const Measurement& run);

}  // namespace ringfuse::launch
