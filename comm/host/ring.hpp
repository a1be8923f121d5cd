#pragma once

#include <span>

#include <ringfuse/comm/host/circle.hpp>
#include <ringfuse/comm/host/reduction.hpp>

// Pipelined rings, for two or more positions. `blocks` has each position's part of the whole.

namespace ringfuse::comm::host {

Task ring_all_reduce(Circle& circle, const Reduction& reduction, Flow& flow);
Task ring_reduce_scatter(Circle& circle, const Reduction& reduction, std::span<const Range> blocks);

/// In bytes. This position's block is in `whole` already.
Task ring_all_gather(Circle& circle, std::byte* whole, std::span<const Range> blocks);

}  // namespace ringfuse::comm::host
