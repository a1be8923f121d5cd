#pragma once

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/loader.hpp>

namespace ringfuse::launch {

/// Collective if `batch.needs_global_count`. Makes `known_fraction` that of the global batch.
void count_missing_targets(comm::Engine& engine, data::Batch& batch);

}  // namespace ringfuse::launch
