#pragma once

#include <cstdint>
#include <memory>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/output/progress.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::launch {

/// The data and a model that fits it.
struct Workload : OpenData {
  std::int64_t length = 0;  ///< Tokens in a sample; 0 for images.
  models::Blueprint blueprint;
  std::unique_ptr<models::Model> model;
  bool summed_colours = false;  ///< --init has filters for colour images, and the data is grey.
  bool uses_tf32 = false;
  io::Metadata metadata;  ///< For its weights: the input specification.

  /// What it is made from, by content: the same data under another path is the same workload.
  comm::Settings identity;
};

/// Collective. Reads and checks all input files. `earlier` is the metadata of the weights in --out, if there are any.
Workload load_workload(comm::World& world, Device& device, Job job, const Options& options,
                       const io::Metadata& earlier = {});

/// Prints the ranks, the device, the data and the model.
void introduce(Progress& progress, const comm::World& world, const Device& device, const Options& options,
               const Workload& workload);

}  // namespace ringfuse::launch
