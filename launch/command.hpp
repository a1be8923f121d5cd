#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ringfuse/launch/program.hpp>

namespace ringfuse::launch {

/// The whole of the `ringfuse` command, under another name if a program brings its own parts. Returns the exit status.
int run_command(const std::string& name, const Program& program, const std::vector<std::string>& arguments);

}  // namespace ringfuse::launch
