#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <ringfuse/core/io/file_range.hpp>
#include <ringfuse/core/io/shard_index.hpp>
#include <ringfuse/models/module.hpp>
#include <ringfuse/optim/distributed_optimizer.hpp>

namespace ringfuse::launch {

/// This rank's file of a sharded checkpoint: its shards of the weights and of the optimizer's state, as they lie.
///
/// A GPU's shards are copied to host memory, so that training can go on. On the CPU a copy would add most of a rank's
/// memory again, so the file is written from the shards themselves.
class ShardFile {
 public:
  /// The references outlive it.
  ShardFile(const optim::ShardedParameters& shards, const optim::DistributedOptimizer& optimizer, Stream& stream);

  /// Whether the update may go on once the stream has run `queue_copy`.
  bool has_copy() const { return copy_ != nullptr; }
  void queue_copy() const;

  std::int64_t bytes() const { return std::ssize(header_) + array_bytes_; }
  std::uint64_t checksum() const;
  void write(const std::filesystem::path& path) const;

  /// The index of all ranks' files.
  io::ShardIndex index(const models::Module& model) const;

 private:
  io::Source source() const;

  const optim::ShardedParameters& shards_;
  Stream& stream_;
  std::vector<std::string> state_names_;
  std::vector<Tensor> arrays_;
  std::string header_;
  std::int64_t array_bytes_ = 0;
  std::shared_ptr<void> copy_;
};

}  // namespace ringfuse::launch
