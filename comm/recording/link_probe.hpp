#pragma once

#include <vector>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/comm/profile/measurement.hpp>

namespace ringfuse::comm {

/// Collective. Times all-reduces of growing size while nothing else runs, until one is as large as `step_bytes` or
/// takes long. Each size gets about `seconds`.
std::vector<AllReduceTiming> time_all_reduces(Engine& engine, DType wire, std::int64_t step_bytes, double seconds);

}  // namespace ringfuse::comm
