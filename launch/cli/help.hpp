#pragma once

#include <string>

#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

/// The answers to --help: without a command, and with one.
std::string overview(const Registry& registry);
std::string help_for(Job job, const Registry& registry = Registry::built_in());

}  // namespace ringfuse::launch
