#pragma once

#include <string>

#include <ringfuse/comm/profile/measurement.hpp>

// Reads, writes and describes a job's measurement, as in accounts.json.

namespace ringfuse::launch {

using comm::AllReduceTiming;
using comm::BucketProfile;
using comm::Measurement;
using comm::MemoryByKind;
using comm::phase_names;
using comm::phase_titles;
using comm::RankProfile;
using comm::StepBreakdown;
using comm::StepPhase;
using comm::Transfer;

/// The text starts with the format version, and ends in a newline.
std::string to_json(const Measurement& measurement, int indent = 2);

/// Throws InputError if the file is not a valid measurement, or is from a newer release.
Measurement read_measurement(const std::string& path);

/// As in "9.81 ms per step: forward 30%, ...", without phases below 0.5%.
std::string describe_breakdown(const StepBreakdown& seconds);

/// As in "weights 1.2, ... MiB; the whole process 58.5 MiB".
std::string describe_memory(const Measurement& measurement);

}  // namespace ringfuse::launch
