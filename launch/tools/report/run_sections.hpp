#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/report/page.hpp>
#include <ringfuse/launch/tools/report/stored_run.hpp>

// The parts of a run's page. A part is empty if the run has nothing to show in it.

namespace ringfuse::launch {

// The results in figures and in words.
std::vector<Headline> run_headlines(const StoredRun& run);
std::vector<Paragraph> run_summary(const StoredRun& run);

/// The losses, and the accuracy or each target's RMSE.
PageSection learning_curves(const StoredRun& run);

/// The learning rate, the gradient norm, the loss scale and the throughput.
PageSection step_curves(const StoredRun& run);

/// The confusion matrix, with precision and recall.
std::vector<PageSection> class_sections(const StoredRun& run);

/// Each target's errors, and its predicted against its true values.
std::vector<PageSection> target_sections(const StoredRun& run);

/// Four significant digits, or "-" if it is not finite.
std::string format_result(double value);

/// As in "91.25%", or "-" if it is not finite.
std::string format_share(double share, int decimals);

/// Says which weights and samples the final evaluation used.
std::string describe_evaluation(const StoredRun& run);

}  // namespace ringfuse::launch
