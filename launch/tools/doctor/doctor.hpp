#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/config/tool_config.hpp>

namespace ringfuse::launch {

/// `ringfuse doctor`. Every rank calls it.
ExitStatus doctor(comm::World& world, const RunConfig& config, const DoctorConfig& options);

}  // namespace ringfuse::launch
