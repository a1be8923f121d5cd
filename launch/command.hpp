#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/program.hpp>

namespace ringfuse::launch {

/// The `ringfuse` command: parses the arguments (cli/), starts MPI, and runs train/ or one of tools/. A user's program
/// runs it under its own name, with its own models and data. Returns the exit status.
int run_command(const std::string& name, const Program& program, const std::vector<std::string>& arguments);

}  // namespace ringfuse::launch
