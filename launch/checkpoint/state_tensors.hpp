#pragma once

#include <string>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/checkpoint/safetensors_buffer.hpp>
#include <ringfuse/launch/checkpoint/store.hpp>
#include <ringfuse/models/module.hpp>

// Saves and restores the weights and the optimizer's state. Only the update changes them. In files they have PyTorch's
// names and layouts.

namespace ringfuse::launch {

inline constexpr const char* checkpoint_weights_name = "model.safetensors";
inline constexpr const char* checkpoint_optimizer_name = "optimizer.safetensors";

/// An entry of the model's or the optimizer's state dict.
struct StateTensor {
  io::TensorInfo info;  ///< Its name, type and shape in the file.
  Tensor values;        ///< This rank's part, which is all unless it is sharded.
  Range elements;       ///< Those of the whole tensor, in our layout.
  bool is_channels_last = false;
  const Parameter* parameter = nullptr;  ///< Set for weights that are not sharded.
  bool is_like_weights = true;
};

/// Whether the order of its elements in files differs from ours.
bool needs_transposing(const models::ModelParameter& each);

/// `shards` is null unless the model is sharded.
std::vector<StateTensor> model_state(const models::Module& model, const optim::ShardedParameters* shards);
std::vector<StateTensor> optimizer_state(const optim::DistributedOptimizer& optimizer, const models::Module& model);

/// Queues the copies to the host. The stream must have waited for the latest update.
void copy_to_buffer(Stream& stream, const std::vector<StateTensor>& tensors, const SafetensorsBuffer& buffer);

/// Once the copies are done, transposes convolution filters to PyTorch's layout.
void convert_to_file_layout(const std::vector<StateTensor>& tensors, const SafetensorsBuffer& buffer);

/// A sharded checkpoint opens as if it had the two files above. Both throw InputError if the file or the tensor is
/// missing, or the tensor has another type or shape.
io::SafetensorsFile open_checkpoint_file(const Checkpoint& checkpoint, const std::string& name);
const io::SafetensorsFile::Entry& find_tensor(const io::SafetensorsFile& file, const io::TensorInfo& info);

/// Collective. Broadcasts the tensors from the checkpoint, which only rank 0 has.
void restore_tensors(comm::World& world, const std::vector<StateTensor>& tensors, const Checkpoint* checkpoint,
                     const std::string& file_name);

/// Reads this rank's parts of the tensors.
void read_own_parts(const io::SafetensorsFile& file, const std::vector<StateTensor>& tensors);

}  // namespace ringfuse::launch
