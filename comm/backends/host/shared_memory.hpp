#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <ringfuse/comm/backends/host/ring_group.hpp>

namespace ringfuse::comm::host {

/// Maps zeroed memory that all ranks of `node` share, or leaves `memory` null on failure. Unlike an MPI window, it is
/// created without blocking and freed without the other ranks. Its file in /dev/shm exists only until all have mapped
/// it.
Task share_memory(RingGroup& node, std::int64_t bytes, std::shared_ptr<std::byte>& memory);

}  // namespace ringfuse::comm::host
