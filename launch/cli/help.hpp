#pragma once

#include <string>

#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/registry.hpp>

namespace ringfuse::launch {

/// The answer to --help without a command.
std::string overview(const Registry& registry);

std::string help_for(Command command, const Registry& registry = Registry::built_in());

}  // namespace ringfuse::launch
