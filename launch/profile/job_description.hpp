#pragma once

#include <ringfuse/launch/profile/measurement.hpp>
#include <ringfuse/launch/setup/runtime.hpp>
#include <ringfuse/launch/setup/workload.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// Collective. Fills in the model, the hardware and the libraries that were measured, and the memory in use.
void describe_job(Measurement& measurement, Runtime& runtime, const Workload& workload,
                  const optim::DistributedOptimizer& optimizer, DType compute_type, std::int64_t activation_bytes);

}  // namespace ringfuse::launch
