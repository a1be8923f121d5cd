#pragma once

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/registry.hpp>
#include <ringfuse/launch/tools/study/request.hpp>

namespace ringfuse::launch {

/// `ringfuse scale`, which launches jobs but does not itself run under MPI.
ExitStatus scale(const std::vector<std::string>& arguments, const Registry& registry);

}  // namespace ringfuse::launch
