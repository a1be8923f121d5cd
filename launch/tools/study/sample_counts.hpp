#pragma once

#include <ringfuse/launch/tools/study/study.hpp>

namespace ringfuse::launch {

/// For the study of a command: decides how many samples each run's step has. If the command chooses its own batch, it
/// also decides whether the scaling is weak or strong. Call it whenever runs have been added.
void settle_sample_counts(Study& study);

}  // namespace ringfuse::launch
