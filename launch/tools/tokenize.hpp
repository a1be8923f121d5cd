#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

/// `ringfuse tokenize`. Every rank calls it.
ExitStatus tokenize(comm::World& world, const RunConfig& config);

}  // namespace ringfuse::launch
