#pragma once

#include <memory>

#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/output/progress.hpp>

namespace ringfuse::launch {

struct OpenDevice {
  std::unique_ptr<Device> device;
  bool gpus_are_shared = false;  ///< By any two ranks of the job.
  int threads = 1;               ///< That keep cores busy.
  data::ReadOptions reading{};   ///< With as many workers as suit the device and the cores.
  std::string gpu{};             ///< Its number, name and UUID; empty for the CPU.
  bool has_bf16 = true;
};

/// Collective. Opens this rank's GPU, or the CPU with a thread count that suits the ranks on its node. All ranks get
/// one kind, and none gets the CPU because its GPU is out of order.
OpenDevice open_device(comm::World& world, const Options& options);

/// Collective. Warns if it is the lack of NCCL that decides.
comm::EngineOptions choose_engine(comm::World& world, const OpenDevice& opened, const Options& options,
                                  Progress& progress);

/// After a step: which way attention took, if the device has more than one.
void report_attention(Progress& progress, Device& device);

}  // namespace ringfuse::launch
