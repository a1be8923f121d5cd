#pragma once

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

/// `ringfuse estimate`. It runs as one process, without MPI.
ExitStatus estimate(const RunConfig& config, const EstimateConfig& options);

}  // namespace ringfuse::launch
