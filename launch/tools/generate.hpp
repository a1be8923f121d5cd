#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/generate_config.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

/// `ringfuse generate`. Every rank calls it.
ExitStatus generate(comm::World& world, const RunConfig& run, const GenerateConfig& config);

}  // namespace ringfuse::launch
