#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include <ringfuse/core/device.hpp>
#include <ringfuse/launch/checkpoint/batch_norm_statistics.hpp>
#include <ringfuse/launch/checkpoint/trained_tensors.hpp>

namespace ringfuse::launch {

/// Writes checkpoints on a thread of its own, one at a time. Even the copy to host memory happens there: nothing
/// changes the weights or the optimizer's state before the next update, so it overlaps a forward and a backward pass.
class CheckpointWriter {
 public:
  struct Result {
    std::int64_t step = 0;
    double seconds = 0;
    std::string failure;  ///< With its remedy. Empty if the checkpoint is in place.
    std::string warning;
  };

  /// Puts a checkpoint on disk, and returns a warning or nothing.
  using Save = std::function<std::string(const Manifest& manifest, const CheckpointFiles& files)>;

  /// It takes host memory for one checkpoint now. The references outlive it. `ranks` is for statistics that differ.
  CheckpointWriter(Save save, const models::Module& model, const optim::DistributedOptimizer& optimizer,
                   const io::Metadata& metadata, std::optional<std::int64_t> ranks);

  /// The one before must have been collected.
  void start(Manifest manifest, RankStatistics statistics);

  /// Call before the next update.
  void wait_for_copy();

  /// From `start` until `collect`, which waits unless it is done. Only then may that and `is_done` be called.
  bool is_busy() const { return result_.valid(); }
  bool is_done() const;
  Result collect() { return result_.get(); }

  std::size_t bytes() const { return weights_image_.bytes().view.size() + state_image_.bytes().view.size(); }

 private:
  std::string write(const Manifest& manifest, const RankStatistics& statistics, std::promise<void> copied);

  Save save_;
  Device& device_;
  std::vector<TrainedTensor> weights_;
  std::vector<TrainedTensor> state_;
  FileImage weights_image_;
  FileImage state_image_;
  std::optional<FileImage> ranks_image_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> updated_;
  std::future<void> copy_;
  std::future<Result> result_;  ///< Last, since its destructor waits for the thread.
};

}  // namespace ringfuse::launch
