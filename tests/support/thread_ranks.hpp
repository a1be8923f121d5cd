#pragma once

#include <functional>
#include <vector>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::testing {

/// Runs `work` on a thread for each rank. Their transport is as lazy as MPI is allowed to be: it reads the sender's
/// buffer only on receipt, after a random number of polls. `nodes` gives each rank's node; by default all share one.
void run_ranks(int ranks, const std::function<void(comm::World&)>& work, const std::vector<int>& nodes = {});

}  // namespace ringfuse::testing
