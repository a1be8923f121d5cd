#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/options.hpp>

// Every rank calls these. Whatever is wrong with the input, all of them throw the same JobError.

namespace ringfuse::launch {

void train(comm::World& world, const Options& options);
void eval(comm::World& world, const Options& options);
void bench_exchange(comm::World& world, const Options& options);
void bench_collectives(comm::World& world, const Options& options);
void bench_input(comm::World& world, const Options& options);

}  // namespace ringfuse::launch
