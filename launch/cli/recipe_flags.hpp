#pragma once

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/run_config.hpp>

// The flags that say what is trained and how: the model, the precision and the optimizer.

namespace ringfuse::launch {

FlagGroup model_flags(Job job, Options& o);
FlagGroup transfer_flags(Options& o);
FlagGroup precision_flags(Job job, Options& o);
FlagGroup optimizer_flags(Options& o);

/// Settles `amp`, and throws InputError for flags that do not go together or do not apply to the model.
void check_recipe_flags(Options& o);

}  // namespace ringfuse::launch
