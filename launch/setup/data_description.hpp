#pragma once

#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/data.hpp>

namespace ringfuse::launch {

/// Prints the splits, their sizes and their preparation, and the warnings from opening them.
void print_data(Progress& progress, const std::string& path, const Datasets& data);

/// Collective. The data's entries in a run's settings: its fingerprints, and each step of its preparation.
comm::Settings identify_data(data::RankGroup& group, const DataConfig& config, const Datasets& data);

/// The contents of classes.jsonl; empty if the classes have no names.
std::string format_class_lines(const Datasets& data);

}  // namespace ringfuse::launch
