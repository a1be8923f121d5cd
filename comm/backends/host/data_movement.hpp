#pragma once

#include <span>

#include <ringfuse/comm/backends/host/ring_group.hpp>

// Broadcast and all-to-all, which move bytes without reducing them. `root` and the spans' indices are ring positions.

namespace ringfuse::comm::host {

/// Uses a binary tree, or a chain once the buffer is large enough to keep every link of the chain busy.
Task broadcast(RingGroup& group, std::byte* data, std::int64_t bytes, int root);

/// `node` has the positions that are on this rank's node.
Task all_to_all(RingGroup& group, Range node, std::span<const std::span<std::byte>> sent,
                std::span<const std::span<std::byte>> received);

}  // namespace ringfuse::comm::host
