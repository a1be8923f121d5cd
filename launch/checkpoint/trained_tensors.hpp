#pragma once

#include <string>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/file_image.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>
#include <ringfuse/models/module.hpp>

// The tensors that only the optimizer's update changes, and that all ranks have alike: the weights and the optimizer's
// state. In files both have PyTorch's names and layouts.

namespace ringfuse::launch {

inline constexpr const char* checkpoint_weights_name = "model.safetensors";
inline constexpr const char* checkpoint_optimizer_name = "optimizer.safetensors";

struct TrainedTensor {
  io::TensorInfo heading;
  Tensor values;
  bool is_channels_last = false;
  const Parameter* parameter = nullptr;  ///< If these are its weights.
};

std::vector<TrainedTensor> weights_of(const models::Module& model);
std::vector<TrainedTensor> state_of(const optim::DistributedOptimizer& optimizer, const models::Module& model);

/// Queues the copies, on any stream that has waited for the latest update.
void copy_to_image(Stream& stream, const std::vector<TrainedTensor>& tensors, const FileImage& image);

/// When they have arrived, brings filters into the files' layout.
void arrange_in_image(const std::vector<TrainedTensor>& tensors, const FileImage& image);

/// One of a checkpoint's files, or one of its tensors. Both throw InputError if it is not there as the model needs it.
io::SafetensorsFile open_file(const Checkpoint& checkpoint, const std::string& name);
const io::SafetensorsFile::Entry& stored_entry(const io::SafetensorsFile& file, const io::TensorInfo& heading);

/// Collective. Only rank 0 has the checkpoint.
void restore_tensors(comm::World& world, const std::vector<TrainedTensor>& tensors, const Checkpoint* checkpoint,
                     const std::string& file_name);

}  // namespace ringfuse::launch
