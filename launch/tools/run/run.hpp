#pragma once

#include <string>
#include <vector>

namespace ringfuse::launch {

/// The command `run`, which starts a job's ranks and restarts them when one is lost. It prints its own errors, and
/// returns the exit status. `subcommand` has the words that lead this program here again, since it starts itself as
/// each rank's agent. Call it before this process has other threads.
int run_and_restart(const std::vector<std::string>& subcommand, const std::vector<std::string>& arguments);

}  // namespace ringfuse::launch
