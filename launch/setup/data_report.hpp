#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/data.hpp>

// What a run says and keeps about its data.

namespace ringfuse::launch {

void introduce_data(Progress& progress, const Options& options, const OpenData& data);

/// Collective. The fingerprints, and what is done to the samples unless that is nothing.
comm::Settings identify_data(data::RankGroup& group, Job job, const Options& options, const OpenData& data);

/// A line of JSON for each class; empty if they have no names.
std::string format_class_lines(const OpenData& data);

}  // namespace ringfuse::launch
