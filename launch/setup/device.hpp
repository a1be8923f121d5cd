#pragma once

#include <memory>
#include <string>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/core/dtype.hpp>
#include <ringfuse/launch/config/device_config.hpp>

namespace ringfuse::launch {

/// A rank's GPU or CPU.
struct RankDevice {
  std::unique_ptr<Device> device;
  bool gpus_are_shared = false;  ///< Whether any two ranks of the job share a GPU.
  int threads = 1;               ///< CPU threads that compute.
  int default_workers = 1;       ///< Data-loading threads that suit the device and the rank's cores.
  std::string gpu{};             ///< Its number, name and UUID; empty for the CPU.
  bool has_bf16 = true;
};

/// Collective. Opens this rank's GPU, or the CPU with a thread count that suits the ranks on its node. All ranks get
/// the same kind: none falls back to the CPU because its GPU is broken.
RankDevice open_device(comm::World& world, const DeviceConfig& config, DType compute_type);

}  // namespace ringfuse::launch
