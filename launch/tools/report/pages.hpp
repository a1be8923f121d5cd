#pragma once

#include <filesystem>
#include <functional>

#include <ringfuse/launch/tools/report/chart.hpp>
#include <ringfuse/launch/tools/report/page.hpp>
#include <ringfuse/launch/tools/study/findings.hpp>

namespace ringfuse::launch {

Page study_page(const Findings& findings);
Page comparison_page(const Findings& first, const Findings& second);

/// Of `train`'s folder, finished or not. Throws InputError.
Page run_page(const std::filesystem::path& folder);

// What the pages share.

/// Over the rank counts. With a `spread`, each dot has that of the repeats.
Curve curve_of(const Series& series, std::string label, const std::function<double(const Row&)>& figure,
               bool spread = false);
Bar step_bar(std::string label, const StepBreakdown& seconds);
std::string step_chart(const std::string& title, const std::vector<Bar>& bars, const std::string& note = "");
std::string memory_chart(const std::vector<std::pair<std::string, MemoryByKind>>& memories);

/// The step of each host's busiest rank, or on one host each rank's. Of many, the busiest are shown.
std::string host_chart(const Measurement& run);

/// The hardware, in a line.
std::string machines_of(const Measurement& run);
Table circumstances_of(const Measurement& run);

}  // namespace ringfuse::launch
