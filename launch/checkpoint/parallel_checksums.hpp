#pragma once

#include <functional>

#include <ringfuse/launch/checkpoint/store.hpp>

namespace ringfuse::launch {

/// Collective. Runs `work` on rank 0, while `checksums` shares the reading of its files among all ranks.
void with_parallel_checksums(comm::World& world, ComputeChecksums& checksums, const std::function<void()>& work);

}  // namespace ringfuse::launch
