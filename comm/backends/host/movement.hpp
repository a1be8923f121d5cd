#pragma once

#include <span>

#include <ringfuse/comm/backends/host/ring_group.hpp>

// Collectives that only move bytes. Ranges are indexed by position.

namespace ringfuse::comm::host {

/// Down a binary tree, or a chain once there is enough to keep every link of that busy.
Task broadcast(RingGroup& group, std::byte* data, std::int64_t bytes, int root);

Task all_to_all(RingGroup& group, const std::byte* in, std::span<const Range> sent, std::byte* out,
                std::span<const Range> received);

}  // namespace ringfuse::comm::host
