#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/checkpoint/batch_norm_statistics.hpp>
#include <ringfuse/launch/checkpoint/shard_file.hpp>
#include <ringfuse/launch/checkpoint/state_tensors.hpp>

namespace ringfuse::launch {

/// Writes checkpoints on a thread of its own, one at a time. Even the copy to host memory happens there: nothing
/// changes the weights or the optimizer's state before the next update, so it overlaps a forward and a backward pass.
///
/// Without sharding only rank 0 has a writer. With it all have one, and their threads work together: rank 0's directs
/// the others' to write their shards, and commits the checkpoint once all have.
class CheckpointWriter {
 public:
  struct Result {
    std::int64_t step = 0;
    double seconds = 0;
    std::string failure;  ///< The cause and a remedy. Empty if the checkpoint is in place.
    std::string warning;
  };

  /// Writes a checkpoint to disk. Returns a warning, or an empty string.
  using Save = std::function<std::string(const Manifest& manifest, const CheckpointFiles& files)>;

  /// Collective if there are `shards`, and then only rank 0 has a `save`. Allocates host memory for one checkpoint. The
  /// references outlive it. `statistics_differ` if each rank has its own batch-norm statistics.
  CheckpointWriter(comm::World& world, Save save, const models::Module& model, const optim::ShardedParameters* shards,
                   const optim::DistributedOptimizer& optimizer, const io::Metadata& metadata, bool statistics_differ);

  /// Starts a checkpoint. The previous one must have been collected.
  void start(Manifest manifest, RankStatistics statistics);

  /// Waits until it no longer reads the tensors. Call it before the next update.
  void wait_for_copy();

  /// True from `start` until `collect`, which waits for the write. Call `is_done` and `collect` only while it is busy.
  bool is_busy() const { return result_.valid(); }
  bool is_done() const;
  Result collect() { return result_.get(); }

  /// The size of a checkpoint.
  std::int64_t bytes() const;

 private:
  std::string write(const Manifest& manifest, const RankStatistics& statistics, std::promise<void> copied);
  std::string write_with_shards(const Manifest& manifest, CheckpointFiles files);

  std::unique_ptr<comm::World> writers_;  ///< Only with shards.
  Save save_;
  Device& device_;
  std::vector<StateTensor> weights_;
  std::vector<StateTensor> state_;
  SafetensorsBuffer weights_buffer_;
  SafetensorsBuffer state_buffer_;
  std::optional<SafetensorsBuffer> ranks_buffer_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> updated_;
  std::unique_ptr<ShardFile> shard_;
  std::string shard_index_;
  std::future<void> copy_;
  std::future<Result> result_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace ringfuse::launch
