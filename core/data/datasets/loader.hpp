#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include <ringfuse/core/data/datasets/batch_reader.hpp>
#include <ringfuse/core/data/sampler.hpp>
#include <ringfuse/core/tensor.hpp>

namespace ringfuse {
class Event;
}

namespace ringfuse::data {

/// One rank's share of a global batch.
struct Batch {
  Tensor inputs;  ///< Images [samples, height, width, channels], scaled; or int32 tokens [samples, length].
  Tensor labels;
  std::int64_t global_size = 0;  ///< The step's samples on all ranks.
  std::int64_t first = 0;        ///< The position of this rank's first sample in the global batch.

  /// A reason for each sample that this rank skipped. `global_size` and `first` still count skipped samples.
  std::vector<std::string> skipped{};

  double seconds_reading = 0;  ///< The workers' time on this batch, whether or not training waited for it.

  std::vector<std::int64_t> skipped_positions{};  ///< Within this rank's share.
  float known_fraction = 1;                       ///< The share of the global batch's targets that are not missing.

  std::int64_t missing_targets = 0;  ///< Of this rank's share.
  /// `known_fraction` is that of this rank's share alone, until the ranks add up their `missing_targets`.
  bool needs_global_count = false;

  std::int64_t size() const { return inputs.shape()[0]; }
};

/// The `known_fraction` of a batch with that many targets.
float share_of_known(std::int64_t missing, std::int64_t targets);

/// Prefetches batches, like PyTorch's DataLoader with pinned memory. It reads a few steps ahead on its own threads, and
/// copies on its own stream. Images are copied as they are stored, and converted to `image_type` on the device.
class Loader {
 public:
  Loader(const Dataset& dataset, const Sampler& sampler, Range steps, Device& device, DType image_type,
         const ReadOptions& options = {});
  ~Loader();

  /// The next step's batch. Rethrows what reading it threw.
  Batch next();

  /// How long `next` has waited for the workers, in all.
  double seconds_waited() const { return seconds_waited_; }

 private:
  /// A batch's labels and then its inputs, in pinned memory and on the device.
  struct Slot {
    std::shared_ptr<void> pinned;
    Tensor arrived;
    std::int64_t size = 0;
    std::vector<std::string> skipped;
    std::unique_ptr<Event> copied;  ///< Until then the copy stream reads `pinned` and writes `arrived`.
    std::unique_ptr<Event> taken;   ///< Until then the compute stream reads `arrived`.
    double seconds_reading = 0;
    std::vector<std::int64_t> skipped_positions;
    float known_fraction = 1;
    std::int64_t missing_targets = 0;
  };

  Slot& slot_of(std::int64_t step) { return slots_.at(step % slots_.size()); }
  void prefetch();
  void fill(std::int64_t step);
  float known_fraction(std::int64_t step) const;
  void count_missing_targets(std::int64_t step);
  void scale(kernels::Operand arrived, const Tensor& images) const;

  const Dataset& dataset_;
  Sampler sampler_;
  Device& device_;
  DType image_type_;
  std::int64_t end_step_;
  SampleLayout layout_;
  std::int64_t inputs_offset_;
  std::array<Slot, 3> slots_;
  std::unique_ptr<Stream> copy_stream_;
  Tensor means_;  ///< This and `deviations_` cover one image row; empty without normalisation.
  Tensor deviations_;
  BatchReader reader_;
  double seconds_waited_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t next_to_fill_;
  std::int64_t next_to_take_;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace ringfuse::data
