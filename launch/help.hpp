#pragma once

#include <string>

#include <ringfuse/launch/options.hpp>

namespace ringfuse::launch {

/// The answers to --help: without a command, and with one.
std::string overview(const Repertoire& repertoire);
std::string help_for(Job job, const Repertoire& repertoire = Repertoire::built_in());

}  // namespace ringfuse::launch
