#pragma once

#include <memory>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/options.hpp>

namespace ringfuse::launch {

/// Collective. Opens this rank's device, with a thread count that suits the ranks on its node.
std::unique_ptr<Device> open_device(comm::World& world, const Options& options);

}  // namespace ringfuse::launch
