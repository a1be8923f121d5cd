#pragma once

#include <span>

#include <ringfuse/comm/backends/host/reduction.hpp>
#include <ringfuse/comm/backends/host/ring_group.hpp>

// Pipelined ring collectives, for two or more ranks. `blocks` gives each position's part of the whole buffer.

namespace ringfuse::comm::host {

Task ring_all_reduce(RingGroup& group, const Reduction& reduction, PipelineProgress& pipeline);
Task ring_reduce_scatter(RingGroup& group, const Reduction& reduction, std::span<const Range> blocks);

/// `blocks` are in bytes. This rank's block must already be in `whole`.
Task ring_all_gather(RingGroup& group, std::byte* whole, std::span<const Range> blocks);

}  // namespace ringfuse::comm::host
