#pragma once

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>

namespace ringfuse::comm::host {

/// All-reduce by recursive doubling, for two or more ranks. It exchanges the whole buffer log N times, where a ring
/// exchanges an N-th of it 2N times. Every element is reduced in the same order, whatever its offset.
Task doubling_all_reduce(RingGroup& group, const Reduction& reduction, PipelineProgress& pipeline);

}  // namespace ringfuse::comm::host
