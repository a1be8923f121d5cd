#pragma once

#include <span>

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>

// Pipelined rings, for two or more positions. `blocks` has each position's part of the whole.

namespace ringfuse::comm::host {

Task ring_all_reduce(RingGroup& group, const Reduction& reduction, Flow& flow);
Task ring_reduce_scatter(RingGroup& group, const Reduction& reduction, std::span<const Range> blocks);

/// In bytes. This position's block is in `whole` already.
Task ring_all_gather(RingGroup& group, std::byte* whole, std::span<const Range> blocks);

}  // namespace ringfuse::comm::host
