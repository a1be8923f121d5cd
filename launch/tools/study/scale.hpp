#pragma once

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/registry.hpp>
#include <ringfuse/launch/tools/study/request.hpp>

namespace ringfuse::launch {

/// `ringfuse scale`, which starts jobs but is none.
ExitStatus scale(const std::vector<std::string>& arguments, const Registry& registry);

}  // namespace ringfuse::launch
