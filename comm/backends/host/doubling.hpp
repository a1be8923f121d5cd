#pragma once

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>

namespace ringfuse::comm::host {

/// Recursive doubling, for two or more positions: log N exchanges of everything, where a ring takes 2N of an N-th.
/// Every element is folded in the same order, wherever it lies.
Task doubling_all_reduce(RingGroup& group, const Reduction& reduction, Flow& flow);

}  // namespace ringfuse::comm::host
