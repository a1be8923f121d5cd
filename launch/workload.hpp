#pragma once

#include <cstdint>
#include <memory>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/data/dataset.hpp>
#include <ringfuse/launch/options.hpp>
#include <ringfuse/launch/progress.hpp>
#include <ringfuse/models/module.hpp>

namespace ringfuse::launch {

/// What `--seed` decides. Each use has a generator of its own. The numbers are part of what a seed means: keep them.
enum class SeedUse : std::uint8_t { weights = 0, sample_order = 1, synthetic_training = 2, synthetic_held_out = 3 };
Random random_for(SeedUse use, const Options& options);

/// The data and a model that fits it.
struct Workload {
  std::unique_ptr<data::Dataset> training;  ///< Null for eval.
  std::unique_ptr<data::Dataset> held_out;  ///< May be null for train.
  models::ImageTask task;
  std::unique_ptr<models::Module> model;

  /// What it is made from, by content: the same data under another path is the same workload.
  comm::Settings identity;
};

/// Collective. Reads and checks all input files.
Workload load_workload(comm::World& world, Device& device, Job job, const Options& options);

/// Prints the ranks, the device, the data and the model.
void introduce(Progress& progress, const comm::World& world, const Device& device, const Options& options,
               const Workload& workload);

}  // namespace ringfuse::launch
