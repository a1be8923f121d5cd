#pragma once

#include <memory>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/core/io/safetensors.hpp>
#include <ringfuse/core/kernels/loss.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/setup/data.hpp>
#include <ringfuse/launch/setup/loss_plan.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::optim {
class ShardedParameters;
}

namespace ringfuse::launch {

/// The data, and a model that fits it.
struct Workload {
  Datasets data;
  std::int64_t sequence_length = 0;  ///< 0 for images.
  const models::ModelKind* kind = nullptr;
  models::Blueprint blueprint{};
  models::Builder build{};                             ///< The kind's, or that for the layers of --init.
  std::shared_ptr<optim::ShardedParameters> shards{};  ///< With --zero, they have the model's parameters.
  std::unique_ptr<models::Model> model{};
  bool summed_colours = false;  ///< --init has filters for colour images, and the data is grey.
  bool uses_tf32 = false;
  kernels::ErrorFunction regression_loss{};
  LossPlan loss_plan{};
  io::Metadata metadata{};  ///< The input specification, as weight files store it.
  /// Identifies the data and the model by their contents: the same data under another path is the same workload.
  comm::Settings identity{};
  ModelFiles model_files{};          ///< They make --out a Hugging Face folder; empty if it is not to be one.
  std::vector<std::string> notes{};  ///< About the model, for the log.
};

/// Runs forward passes outside a training step, as many as this rank has. With --zero 3 it is collective.
void run_passes(const Workload& workload, const std::function<void()>& passes);

/// Throws InputError unless the loss leaves missing targets out. Call it on finding some.
void require_masked_targets(const Workload& workload);

}  // namespace ringfuse::launch
