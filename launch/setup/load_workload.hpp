#pragma once

#include <ringfuse/launch/setup/workload.hpp>

namespace ringfuse::launch {

/// Collective. Reads and checks all input files, and builds the model. `resumed` is the metadata of the newest weights
/// in --out, if there are any.
Workload load_workload(comm::World& world, Device& device, const RunConfig& config, const io::Metadata& resumed = {});

/// Opens the data on this rank alone and sizes the model, but does not build it.
Workload outline_workload(const RunConfig& config);

}  // namespace ringfuse::launch
