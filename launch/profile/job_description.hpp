#pragma once

#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// Collective. Fills in the model, the hardware and the libraries that were measured, and the memory in use. The last
/// two arguments are this rank's.
void describe_job(Measurement& measurement, Runtime& runtime, const RunConfig& config, const Workload& workload,
                  const optim::DistributedOptimizer& optimizer, std::int64_t activation_bytes, double flops_per_sample);

}  // namespace ringfuse::launch
