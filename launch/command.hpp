#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ringfuse::launch {

/// The whole of the `ringfuse` command. Returns the exit status.
int run_command(const std::vector<std::string>& arguments);

std::string_view version();

}  // namespace ringfuse::launch
