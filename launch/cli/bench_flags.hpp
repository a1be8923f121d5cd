#pragma once

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/run_config.hpp>

namespace ringfuse::launch {

// Each also sets the defaults of its flags.
FlagGroup exchange_flags(BenchOptions& b);
FlagGroup sweep_flags(BenchOptions& b);
FlagGroup measure_flags(Job job, BenchOptions& b);

}  // namespace ringfuse::launch
