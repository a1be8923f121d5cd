#pragma once

#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/device.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// Collective. Fills in what was measured, on what, and the memory that it took.
void describe_job(Measurement& measurement, comm::Engine& engine, const OpenDevice& opened, const Options& options,
                  const Workload& workload, const optim::DistributedOptimizer& optimizer,
                  std::int64_t activation_bytes);

}  // namespace ringfuse::launch
