#pragma once

#include <ringfuse/launch/accounts/measurement.hpp>
#include <ringfuse/launch/device_choice.hpp>
#include <ringfuse/launch/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// Collective. Fills in what was measured, on what, and the memory that it took.
void add_circumstances(Measurement& measurement, comm::Engine& engine, const OpenDevice& opened, const Options& options,
                       const Workload& workload, const optim::DistributedOptimizer& optimizer,
                       std::int64_t activation_bytes);

}  // namespace ringfuse::launch
