#pragma once

#include <functional>
#include <vector>

#include <ringfuse/comm/world.hpp>

namespace ringfuse::testing {

/// Runs `work` on a thread for each rank. Their transport is as unhelpful as MPI may be: a message is read from the
/// sender's buffer only once it is received, and after a random number of polls. `nodes` gives each rank's node number;
/// without it, all are on one.
void run_ranks(int ranks, const std::function<void(comm::World&)>& work, const std::vector<int>& nodes = {});

}  // namespace ringfuse::testing
