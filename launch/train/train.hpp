#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/run_config.hpp>

// `ringfuse train`, `eval` and `predict`. Every rank calls them; bad input makes all throw the same JobError.

namespace ringfuse::launch {

ExitStatus train(comm::World& world, const RunConfig& config);
ExitStatus eval(comm::World& world, const RunConfig& config);
ExitStatus predict(comm::World& world, const RunConfig& config);

}  // namespace ringfuse::launch
