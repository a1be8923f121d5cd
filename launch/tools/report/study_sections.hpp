#pragma once

#include <ringfuse/launch/tools/report/pages.hpp>

// The parts of a study's page.

namespace ringfuse::launch {

/// As in "45 s", "12.5 min" and "3.2 h".
std::string format_hours(double hours);

/// The one that was named, or else SLURM's cluster, or else the first host.
std::string machine_of(const Study& study);

/// The first and the last day of the runs; empty if they are not known.
std::string dates_of(const Study& study);

Table results_table(const StudyAnalysis& analysis);

/// FLOP/s, memory and the cost of a run. Columns that no point has are left out.
Table resources_table(const StudyAnalysis& analysis);
Table efficiency_loss_table(const StudyAnalysis& analysis);
Table held_out_table(const Forecast& forecast);
Table predictions_table(const StudyAnalysis& analysis);

/// What was measured, when, where and how.
Table job_table(const StudyAnalysis& analysis);

// These need a measured point.
std::vector<Plot> scaling_plots(const StudyAnalysis& analysis);
std::vector<Plot> resource_plots(const StudyAnalysis& analysis);
std::vector<Plot> step_plots(const StudyAnalysis& analysis);

/// This needs a prediction.
Plot prediction_plot(const StudyAnalysis& analysis);

}  // namespace ringfuse::launch
