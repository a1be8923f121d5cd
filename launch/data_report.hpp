#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/launch/data_choice.hpp>
#include <ringfuse/launch/progress.hpp>

// What a run says and keeps about its data.

namespace ringfuse::launch {

void introduce_data(Progress& progress, const Options& options, const OpenData& data);

/// Collective. The fingerprints, and what is done to the samples unless that is nothing.
comm::Settings identify_data(data::Crew& crew, Job job, const Options& options, const OpenData& data);

/// For a weight file: the flags that give the model the input that it was trained on.
/// Also the names of the classes, unless those take more than 1 MiB.
io::Metadata weights_metadata(const OpenData& data);

/// Empty unless it has `count` names, in sorted order.
std::vector<std::string> class_names_in(const io::Metadata& metadata, std::int64_t count);

/// Warns of weights that were trained on other input.
void compare_input(OpenData& data, Job job, const std::string& weights, const io::Metadata& metadata);

/// A line of JSON for each class; empty if they have no names.
std::string format_class_lines(const OpenData& data);

}  // namespace ringfuse::launch
