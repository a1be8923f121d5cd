#pragma once

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

FlagGroup data_flags(Options& o);
FlagGroup image_flags(Options& o);

/// Settles what follows from several of them. Throws InputError.
void check_data_flags(Options& o);

/// What all ranks must agree on before they open data together. The path may differ.
comm::Settings data_settings(const Options& o);

}  // namespace ringfuse::launch
