#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/config/tool_config.hpp>

// The `ringfuse bench` commands. Every rank calls them.

namespace ringfuse::launch {

ExitStatus bench_exchange(comm::World& world, const RunConfig& config, const BenchConfig& options);
ExitStatus bench_collectives(comm::World& world, const RunConfig& config, const BenchConfig& options);
ExitStatus bench_input(comm::World& world, const RunConfig& config, const BenchConfig& options);
ExitStatus bench_train(comm::World& world, const RunConfig& config, const BenchConfig& options);

}  // namespace ringfuse::launch
