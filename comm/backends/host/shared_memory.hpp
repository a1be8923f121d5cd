#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <ringfuse/comm/backends/host/ring_group.hpp>

namespace ringfuse::comm::host {

/// Maps zeroed memory that all of `node` share, or leaves `memory` null where that fails. Unlike MPI's windows, it is
/// made without blocking and given up without the other ranks. It has a name in /dev/shm only until all have mapped it.
Task share_memory(RingGroup& node, std::int64_t bytes, std::shared_ptr<std::byte>& memory);

}  // namespace ringfuse::comm::host
