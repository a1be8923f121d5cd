#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ringfuse/core/io/safetensors.hpp>

// The tensors of a sharded checkpoint. Each of its N shard files has one flat F32 array of weights, and one for each
// kind of optimizer state. An array holds part r of every bucket in a row, where the parts are N equal ones.

namespace ringfuse::io {

inline constexpr const char* shard_index_name = "shards.json";
inline constexpr const char* shard_weights_array = "weights";

// What the shards lack of the model's and the optimizer's files: buffers, metadata, and state that is not by element.
inline constexpr const char* model_rest_name = "model-rest.safetensors";
inline constexpr const char* optimizer_rest_name = "optimizer-rest.safetensors";

/// Says where each element of each tensor is.
struct ShardIndex {
  struct Entry {
    std::string name;
    Shape shape;  ///< PyTorch's.
    std::int64_t bucket = 0;
    std::int64_t offset = 0;        ///< In the bucket.
    bool is_channels_last = false;  ///< Its elements are stored in that order.
    bool is_trained = true;         ///< It has optimizer state.
  };

  std::int64_t shards = 1;
  std::vector<std::int64_t> bucket_sizes;
  std::vector<std::string> state;  ///< The names of the optimizer's arrays.
  std::vector<Entry> tensors;

  std::string to_json() const;
};

/// As in "shard-00001-of-00004.safetensors", for shard 0.
std::string shard_file_name(std::int64_t shard, std::int64_t shards);

// They read a folder of shards as the file that an unsharded checkpoint has. Both throw InputError.
SafetensorsFile open_sharded_model(const std::filesystem::path& folder);
SafetensorsFile open_sharded_optimizer(const std::filesystem::path& folder);

}  // namespace ringfuse::io
