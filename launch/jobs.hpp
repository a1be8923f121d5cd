#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/config/run_config.hpp>

// Every rank calls these. Whatever is wrong with the input, all of them throw the same JobError.

namespace ringfuse::launch {

enum ExitStatus : std::uint8_t {
  status_done = 0,
  status_failure = 1,
  status_bad_input = 2,
  status_findings = 3,
  status_stopped = 75  ///< EX_TEMPFAIL: run it again.
};

ExitStatus train(comm::World& world, const Options& given);
ExitStatus eval(comm::World& world, const Options& options);
ExitStatus bench_exchange(comm::World& world, const Options& options);
ExitStatus bench_collectives(comm::World& world, const Options& options);
ExitStatus bench_input(comm::World& world, const Options& options);
ExitStatus bench_train(comm::World& world, const Options& given);
ExitStatus doctor(comm::World& world, const Options& options);

}  // namespace ringfuse::launch
